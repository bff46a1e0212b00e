# Writes rubin.json: mice's pooling of made-up estimates. Run from this folder: Rscript rubin.R
set.seed(1)
cases <- lapply(list(c(5, Inf), c(20, 3), c(3, 40), c(50, 1000)), function(size) {
  estimates <- rnorm(size[1], 1, runif(1, 0.05, 0.4))
  variances <- runif(size[1], 0.03, 0.05)
  pooled <- mice::pool.scalar(estimates, variances, n = size[2] + 1, k = 1)
  list(estimates = estimates, variances = variances, complete_df = min(size[2], 1e12),
       total = pooled$t, df = pooled$df, fmi = pooled$fmi)
})
writeLines(jsonlite::toJSON(cases, digits = NA, auto_unbox = TRUE), "rubin.json")
