#!/usr/bin/env bash
# Installs the R side: R and the packages that arraywise uses, the R package with its vignette, and
# rpy2 into the project's .venv. With --dev, also what the tests and check.sh need.
set -euo pipefail
cd "$(dirname "$0")/../.."

# knitr, rmarkdown, pandoc and impute's data are for the vignette. rpy2 is compiled against R.
cran=(curl jsonlite knitr openssl processx rmarkdown RProtoBuf withr)
bioconductor=(impute SummarizedExperiment)
debian=(pandoc r-base-dev)
case "${1:-}" in
  "") ;;
  --dev)
    cran+=(data.table lintr pkgload roxygen2 testthat)
    bioconductor+=(Biobase BiocCheck BiocSingular bluster limma SingleCellExperiment)
    ;;
  *) echo "usage: $0 [--dev]" >&2; exit 2 ;;
esac

# Debian's R packages fit only Debian's R, so an R from elsewhere installs its own.
if command -v apt-get >/dev/null && { ! command -v R >/dev/null || [ "$(R RHOME)" = /usr/lib/R ]; }; then
  for name in "${cran[@]}"; do debian+=("r-cran-${name,,}"); done
  for name in "${bioconductor[@]}"; do debian+=("r-bioc-${name,,}"); done
  if ! dpkg --status "${debian[@]}" >/dev/null 2>&1; then
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${debian[@]}" >/dev/null
  fi
elif ! command -v Rscript >/dev/null; then
  echo "R is not on PATH. Install R 4.2 or later, and run this again." >&2
  exit 1
fi

[ -x .venv/bin/arraywise ] || make install
Rscript clients/r/install.R "$PWD/.venv/bin/arraywise" "${cran[*]}" "${bioconductor[*]:-}"

# pip keeps the wheels that it builds, and one that was built for another R cannot start this one.
starts_r() { .venv/bin/python -c 'import arraywise.r; arraywise.r.attach()'; }
if ! starts_r 2>/dev/null; then
  .venv/bin/python -m pip uninstall --quiet --yes rpy2 rpy2-rinterface 2>/dev/null
  .venv/bin/python -m pip install --quiet --no-cache-dir --editable ".[r]"
  starts_r
fi
echo "Installed the R package arraywise, and rpy2 in .venv."
