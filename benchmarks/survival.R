# Times coxph on a table that survival.py wrote. Prints the seconds, then the log-likelihood.
library(survival)
arguments <- commandArgs(trailingOnly = TRUE)
columns <- strsplit(arguments[3], ",")[[1]]
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
data <- as.data.frame(matrix(values, ncol = length(columns), dimnames = list(NULL, columns)))
predictors <- setdiff(columns, c("time", "status", "site"))
model <- function(...) coxph(reformulate(c(predictors, ...), "Surv(time, status)"), data)
work <- switch(arguments[2],
  cox = function() model()$loglik[2],
  frailty = function() model("frailty(site)")$history[[1]]$c.loglik,
  concordance = function() concordance(Surv(time, status) ~ x0, data, reverse = TRUE)$concordance)
seconds <- c()
while (length(seconds) < 5 && sum(seconds) < 1.5) {
  start <- Sys.time()
  value <- work()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(min(seconds), format(value, digits = 12))
