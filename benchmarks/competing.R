# Times riskRegression on the rows that competing.py wrote. Prints the seconds of each task.
suppressMessages({library(survival); library(riskRegression); library(prodlim)})
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
seconds <- function(work) system.time(work)[["elapsed"]]
some <- data[seq_len(as.integer(arguments[2])), ]
fitting <- seconds(fit <- CSC(Hist(time, status) ~ x0 + x1 + x2 + x3 + x4 + x5, data, cause = 1))
predicting <- seconds(predictRisk(fit, some, times = 1000, cause = 1))
horizons <- c(200, 400, 600, 800, 1000)
risks <- as.matrix(data[paste0("by_", horizons)])
scoring <- seconds(Score(list(risks), Hist(time, status) ~ 1, data, times = horizons, cause = 1, cens.model = "km"))
cat(fitting, predicting, scoring)
