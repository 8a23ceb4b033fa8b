"""Column names that say what a column is."""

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
