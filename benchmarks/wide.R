# The peer's side of wide.py: cv.glmnet in each fold and on all rows, with the same inner folds.
# Arguments: a file of doubles (the outcome, the site, then each predictor), its rows, and alpha.
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
data <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), as.integer(arguments[2]))
y <- data[, 1]; site <- data[, 2]; x <- data[, -(1:2)]
tuned <- function(rows) {
  cv.glmnet(x[rows, ], y[rows], family = "binomial", alpha = as.numeric(arguments[3]), foldid = as.integer(factor(site[rows])))
}
risk <- numeric(length(y)); penalties <- c()
seconds <- system.time({
  for (held in sort(unique(site))) {
    fit <- tuned(site != held)
    risk[site == held] <- predict(fit, x[site == held, ], s = "lambda.min", type = "response")
    penalties <- c(penalties, fit$lambda.min)
  }
  final <- tuned(site >= 0)
})[["elapsed"]]
cat(seconds, -mean(dbinom(y, 1, risk, log = TRUE)), penalties, "\n")
