# Writes breakdowns.json. Run from this folder: Rscript breakdowns.R
suppressMessages({library(survival); library(riskRegression); library(geepack)})
set.seed(17)
n <- 400
patient <- rep(1:200, each = 2)
x <- rnorm(n)
event <- rexp(n, 0.4 * exp(x + rnorm(200)[patient]))
end <- rexp(n, 0.4)
data <- data.frame(
  patient, group = sample(c("a", "b"), n, TRUE), risk = round(1 - exp(-0.5 * exp(x)), 6), y = as.numeric(event < 1),
  time = round(pmin(event, end), 6), status = as.numeric(event <= end))
score <- function(rows) Score(list(rows$risk), Surv(time, status) ~ 1, rows, times = 1, null.model = FALSE, plots = "roc")
roc <- score(data)$ROC$plotframe
point <- roc[which.min(ifelse(roc$risk >= 0.4, roc$risk, Inf)), ]
group <- function(rows) list(
  censored = list(
    auc = score(rows)$AUC$score$AUC, brier = score(rows)$Brier$score$Brier,
    prevalence = 1 - summary(survfit(Surv(time, status) ~ 1, rows), times = 1)$surv),
  binary = list(slope = coef(glm(y ~ qlogis(risk), binomial, rows))[[2]], citl = coef(glm(y ~ offset(qlogis(risk)), binomial, rows))[[1]]))
# The difference in sensitivity, with patients as clusters that span the groups.
fit <- summary(geeglm(as.numeric(risk >= 0.4) ~ group, id = patient, data = subset(data, y == 1), std.err = "jack"))$coefficients
result <- list(
  data = as.list(data), threshold = point$risk, sensitivity = point$TPR, specificity = 1 - point$FPR,
  groups = lapply(split(data, data$group), group), difference = fit[2, 1], se = fit[2, 2])
writeLines(jsonlite::toJSON(result, digits = NA, auto_unbox = TRUE), "breakdowns.json")
