#' @description
#' [aw_read()] reads a tool's export, and [aw_analyze()] takes it to findings and
#' a report. Its steps are also [aw_robust_svd()], [aw_impute()],
#' [aw_differential()] and [aw_cluster()]; see `vignette("arraywise")`. Matrices have
#' features in rows and samples in columns. The work is done by a server; see
#' [aw_connect()].
#' @keywords internal
"_PACKAGE"
