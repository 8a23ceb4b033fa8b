"""Column names that say what a column is, and the mark that keeps a name from being a formula."""

import re

_PUNCTUATION = re.compile(r"[\W_]+")

# Matched against `plain(name)` as a whole.
_IDENTIFIER = re.compile(
    r"(gene|protein|probe|probeset|feature|entrez|entrezgene|ensembl|transcript|peptide|compound"
    r"|metabolite|otu|sample|row|item|cell|subject|patient|unique|spot|clone)s?(ids?|names?)?"
    r"|ids?|idref|uid|y?orf|index|names?|(gene)?symbol|accession|identifier|unnamed0"
    r"|wavelength(nm)?|wavenumber|channel|mz"
)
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
    r"|total|sum|mean|average"
)

# A spreadsheet evaluates a cell that starts with one of these, unless it is a number or a bare
# sign. Apostrophes already in front are included, so that the mark can be taken off again.
_FORMULA = r"'*(?:[=@].|[-+](?!(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$).)"
_UNMARKED = re.compile(rf"\s*{_FORMULA}", re.DOTALL)
_MARKED = re.compile(rf"'\s*{_FORMULA}", re.DOTALL)


def plain(name: str) -> str:
    """Without case, spaces or punctuation, which R and people change freely."""
    return _PUNCTUATION.sub("", name).lower()


def names_identifiers(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(plain(name)))


def names_annotation(name: str) -> bool:
    """One that holds words or whole numbers."""
    return names_identifiers(name) or bool(_ANNOTATION.fullmatch(plain(name)))


def names_fractional_annotation(name: str) -> bool:
    return bool(_ANNOTATION_WITH_FRACTIONS.fullmatch(plain(name)))


def mark_formula(text: str) -> str:
    return "'" + text if _UNMARKED.match(text) else text


def unmark_formula(text: str) -> str:
    return text[1:] if text[:1] == "'" and _MARKED.match(text) else text
