# Writes external.json. Run from this folder, with the shared data beside the checkout: Rscript external.R
suppressMessages({library(survival); library(riskRegression); library(rms); library(glmnet)})
rotterdam <- read.csv("../../../shared/data/rotterdam.csv")
gbsg <- read.csv("../../../shared/data/gbsg.csv")
model <- coxph(Surv(rtime, recur) ~ age + meno + grade + log1p(nodes) + log1p(pgr) + hormon, rotterdam, x = TRUE)
risk <- as.numeric(1 - summary(survfit(model, gbsg), times = 1826)$surv)
scores <- Score(list(risk), Surv(rfstime, status) ~ 1, gbsg, times = 1826, null.model = FALSE, metrics = c("auc", "brier"))
observed <- 1 - summary(survfit(Surv(rfstime, status) ~ 1, gbsg), times = 1826)$surv
pairs <- outer(risk, 1 - risk)
diag(pairs) <- 0
external <- list(
  risks = risk[1:10], auc = scores$AUC$score$AUC, brier = scores$Brier$score$Brier, oe = observed / mean(risk),
  harrell_c = concordance(Surv(rfstime, status) ~ risk, gbsg, reverse = TRUE, ymax = 1826)$concordance,
  expected_auc = sum(pairs * (outer(risk, risk, ">") + outer(risk, risk, "==") / 2)) / sum(pairs))

# Rows made without a random generator, which the tests make again.
i <- 1:300
x <- sapply(1:6, function(j) sin(i * j * 1.3 + j))
colnames(x) <- paste0("x", 1:6)
uniform <- (i * 0.6180339887) %% 1
eta <- drop(x %*% c(1, -0.6, 0.35, 0.2, 0.1, 0))
data <- data.frame(x, y = as.numeric(uniform < plogis(eta)), time = -log(uniform) / exp(eta), status = as.numeric(i %% 4 > 0))
full <- lrm(y ~ x1 + x2 + x3 + x4 + x5 + x6, data)
kept <- list(aic = fastbw(full, rule = "aic", type = "individual")$names.kept,
             "0.01" = fastbw(full, rule = "p", sls = 0.01, type = "individual")$names.kept)
path <- function(alpha) {
  fit <- glmnet(x, Surv(data$time, data$status), "cox", alpha = alpha, lambda = c(0.2, 0.05), thresh = 1e-14)
  t(as.matrix(coef(fit)))
}
offset <- coxph(Surv(time, status) ~ x2 + offset(0.5 * x1), data)
result <- list(external = external, kept = kept, ridge = path(0), lasso = path(1), offset = unname(coef(offset)))
writeLines(jsonlite::toJSON(result, digits = NA, auto_unbox = TRUE), "external.json")
