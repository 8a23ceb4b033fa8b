#' @description
#' Start with [aw_impute()], [aw_robust_svd()] and [aw_cluster()]. Matrices have
#' features in rows and samples in columns. The work is done by a server; see
#' [aw_connect()].
#' @keywords internal
"_PACKAGE"
