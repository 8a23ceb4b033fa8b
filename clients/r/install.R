# The part of install.sh that R does. Arguments: the command that starts a server, and the names
# of the packages to have from CRAN and from Bioconductor.

arguments <- commandArgs(trailingOnly = TRUE)
absent <- function(listed) {
  Filter(function(package) !nzchar(system.file(package = package)), strsplit(listed, " ")[[1]])
}

target <- .libPaths()[1]
if (file.access(target, 2) != 0) {
  target <- path.expand(Sys.getenv("R_LIBS_USER"))
  dir.create(target, recursive = TRUE, showWarnings = FALSE)
  .libPaths(c(target, .libPaths()))
}

if (length(absent(arguments[2]))) {
  install.packages(absent(arguments[2]))
}
if (length(absent(arguments[3]))) {
  install.packages(absent("BiocManager"))
  BiocManager::install(absent(arguments[3]), update = FALSE)
}

# Only a built package has its vignette, which is run on a private server.
source <- normalizePath("clients/r")
if (!length(absent("rmarkdown")) && rmarkdown::pandoc_available()) {
  Sys.setenv(ARRAYWISE_COMMAND = arguments[1], R_LIBS = paste(.libPaths(), collapse = ":"))
  Sys.unsetenv("ARRAYWISE_SERVER")
  setwd(tempdir())
  tools::Rcmd(c("build", "--no-manual", shQuote(source)))
}
built <- list.files(tempdir(), "^arraywise_.*gz$", full.names = TRUE)
if (!length(built)) {
  message("The vignette was not built (it needs pandoc), so the package is installed without it.")
}

# A failed installation is only a warning.
options(warn = 2)
install.packages(c(built, source)[1], repos = NULL, type = "source")
writeLines(arguments[1], file.path(target, "arraywise", "server-command"))
