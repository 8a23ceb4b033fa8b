"""Column names that say what a column is."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile

_PUNCTUATION = re.compile(r"[\W_]+")

GROUP_NAMES = ("group", "condition", "class", "treatment", "label", "phenotype")
BATCH_NAMES = ("batch", "plex", "mixture", "plate", "study")
_NO_FEATURE_LABEL = ("", "-", "na", "nan", "none", "null", "unknown")

# Matched against `plain(name)` as a whole.
_IDENTIFIER = re.compile(
    r"(gene|protein|probe|probeset|feature|entrez|entrezgene|ensembl|transcript|peptide|compound"
    r"|metabolite|otu|sample|row|item|cell|subject|patient|unique|spot|clone)s?(ids?|names?)?"
    r"|ids?|idref|uid|y?orf|index|names?|(gene)?symbol|accession|identifier|unnamed0"
    r"|wavelength(nm)?|wavenumber|channel|mz|(ncbi|ensembl)(gene|transcript)?id|pubchem(c?id)?"
)
_LABEL = re.compile(r"(hgnc|mgi|gene)?symbols?|(external)?genenames?|genes?")
_SAMPLES = re.compile(r"(sample|patient|subject|specimen)s?(ids?|names?|number|no)?")
_DESIGN = re.compile(f"(?:sample)?({'|'.join(GROUP_NAMES + BATCH_NAMES)})(?:e?s|id)?")
_RUNS = re.compile(r"r?(run|(raw|spectrum|data)?file|replicate|injection)(id|name)?")
_ANNOTATION = re.compile(
    # Expression tables, PCL and featureCounts
    r"(gene|protein)?description|annotation|comments?|notes?|remarks?|gorder|gid|tax(on)?id"
    r"|chr|chrom|chromosome(name)?|(gene|chrom)?(start|end)|strand|(gene|sequence)?length"
    # DIA-NN and other mass-spectrometry tools
    r"|proteingroup|firstproteindescription|n(proteotypic)?sequences|proteotypic|charge"
    r"|precursor(id|charge)|(stripped|modified)sequence|(razor)?(unique)?peptides"
)
_ANNOTATION_WITH_FRACTIONS = re.compile(
    r"gweight|effectivelength|wavelength(nm)?|wavenumber|(row|precursor)?mz|(row)?retentiontime"
    r"|molweight(kda)?|mwkda|molecularweight"
    # Statistics added beside the samples
    r"|(adj)?[pq]val(ue)?|padj|fdr|log2?(fc|foldchange)|foldchange|basemean|aveexpr"
    r"|mean|average"
)


@lru_cache(1 << 16)
def plain(name: str) -> str:
    """Without case, spaces or punctuation, which R and people change freely."""
    return _PUNCTUATION.sub("", name).lower()


def names_identifiers(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(plain(name)))


def names_annotation(name: str) -> bool:
    """One that holds words or whole numbers."""
    return names_identifiers(name) or bool(_ANNOTATION.fullmatch(plain(name)))


def names_labels(name: str) -> bool:
    return bool(_LABEL.fullmatch(plain(name)))


def names_samples(name: str) -> bool:
    return bool(_SAMPLES.fullmatch(plain(name)))


def names_runs(name: str) -> bool:
    return bool(_RUNS.fullmatch(plain(name)))


def names_design(name: str, kinds: Sequence[str] = GROUP_NAMES + BATCH_NAMES) -> bool:
    found = _DESIGN.fullmatch(plain(name))
    return found is not None and found[1] in kinds


def names_fractional_annotation(name: str) -> bool:
    return bool(_ANNOTATION_WITH_FRACTIONS.fullmatch(plain(name)))


def some(names: Sequence[str], most: int = 6) -> str:
    """A few names for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def labels_in(cells: Sequence[str] | None, names: Sequence[str] | None) -> tuple[str, ...] | None:
    """The first gene or compound of each cell, or the row's own name where there is none."""
    if not cells or not names:
        return None
    firsts = (cell.partition(";")[0].strip() for cell in cells)
    labels = tuple(
        name if label.lower() in _NO_FEATURE_LABEL else label
        for label, name in zip(firsts, names, strict=True)
    )
    return None if labels == tuple(names) else labels


def shared_ends(names: Sequence[str]) -> tuple[str, str]:
    """The text that all these names start with, and that which the rest of them ends with."""

    def shared_start(texts: Iterable[str]) -> str:
        letters = takewhile(lambda same: len(set(same)) == 1, zip(*texts, strict=False))
        return "".join(same[0] for same in letters)

    start = shared_start(names)
    return start, shared_start(name[len(start) :][::-1] for name in names)[::-1]
