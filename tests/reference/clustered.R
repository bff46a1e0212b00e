# Cluster-robust intervals, and measures with a Cox model for censoring: Rscript clustered.R > clustered.json
suppressMessages({library(survival); library(clubSandwich); library(riskRegression); library(lme4)})
numbers <- function(x) paste0("[", paste(format(unname(x), digits = 12), collapse = ", "), "]")
entry <- function(name, ...) {
  parts <- list(...)
  paste0('"', name, '": {', paste0('"', names(parts), '": ', sapply(parts, numbers), collapse = ", "), "}")
}
cr2 <- function(name, fit, cluster) {
  test <- coef_test(fit, vcov = "CR2", cluster = cluster)
  entry(name, se = test$SE, df = test$df_Satt)
}

visits <- read.csv("../../../shared/data/pbcseq.csv")
visits <- transform(visits, left = futime - day, high = as.integer(bili > 2), ward = id %% 9)
cox <- coxph(Surv(left, status == 2) ~ log(bili) + albumin + age, visits, cluster = id)

gbsg <- read.csv("../../../shared/data/gbsg.csv")
gbsg$risk <- plogis(-0.3 + 0.08 * pmin(gbsg$nodes, 20) - 0.2 * log(gbsg$pgr + 1) + 0.3 * gbsg$grade)
gbsg$hazard <- log(-log(1 - gbsg$risk))
scores <- Score(list(gbsg$risk), Surv(rfstime, status) ~ hazard, gbsg, times = 1460, cens.model = "cox",
                null.model = FALSE, se.fit = FALSE)

cat("{", paste(
  cr2("linear", lm(albumin ~ age + log(bili), visits), visits$id),
  cr2("mixed", lmer(albumin ~ age + log(bili) + (1 | id), visits), visits$ward),
  cr2("logistic", glm(high ~ age + albumin, binomial, visits), visits$id),
  entry("cox", se = sqrt(diag(vcov(cox)))),
  entry("censoring", auc = scores$AUC$score$AUC, brier = scores$Brier$score$Brier),
  sep = ",\n"), "}\n")
