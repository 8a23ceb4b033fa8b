#' @description
#' Start with [aw_impute()], [aw_robust_svd()] and [aw_cluster()], or with
#' `vignette("arraywise")`. Matrices have features in rows and samples in
#' columns. The work is done by a server; see [aw_connect()].
#' @keywords internal
"_PACKAGE"
