# Writes mixed.json. Run from this folder: Rscript mixed.R
suppressMessages({library(lme4); library(survival); library(survey)})
tight <- lmerControl(optCtrl = list(xtol_abs = 1e-12, ftol_abs = 1e-12))
mixed <- function(fit) {
  parts <- as.data.frame(VarCorr(fit))
  list(coef = fixef(fit), se = sqrt(diag(as.matrix(vcov(fit)))), loglik = as.numeric(logLik(fit)),
       sds = parts$sdcor[is.na(parts$var2)], correlations = I(parts$sdcor[!is.na(parts$var2)]), fitted = fitted(fit)[1:40])
}
plain <- function(fit) list(coef = coef(fit), se = sqrt(diag(vcov(fit))))
exam <- read.csv("../../../shared/data/exam.csv")
exam$boy <- as.numeric(exam$sex == "M")
# Large clusters, where Laplace's approximation is accurate. The rows are written out, in few digits.
set.seed(18)
n <- 7200
site <- rep(1:24, each = 300); country <- (site - 1) %/% 4 + 1
x <- round(rnorm(n), 1); z <- round(rnorm(n), 1)
eta <- -0.3 + (0.7 + rnorm(24, 0, 0.4)[site]) * x + (0.4 + rnorm(24, 0, 0.3)[site]) * z + rnorm(24, 0, 0.6)[site] + rnorm(6, 0, 0.8)[country]
large <- data.frame(site, country, x, z, y = rbinom(n, 1, plogis(eta)), value = round(eta + rnorm(n), 1))
control <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-12)
n <- 300
few <- data.frame(x = round(rnorm(n), 2), z = round(rnorm(n), 2), w = round(runif(n, 1, 8), 1))
few$y <- rbinom(n, 1, plogis(few$x + few$z)); few$value <- round(few$x + few$z + rnorm(n), 2)
few$time <- ceiling(rexp(n, 0.1 * exp(0.5 * few$x))); few$status <- rbinom(n, 1, 0.7)
design <- svydesign(~1, weights = ~w, data = few)
result <- list(
  large = as.list(large), few = as.list(few),
  exam = list(
    one = mixed(lmer(normexam ~ standLRT + boy + (1 + standLRT | school), exam, control = tight)),
    two = mixed(lmer(normexam ~ standLRT + boy + (1 + standLRT + boy | school), exam, control = tight))),
  linear_nested = mixed(lmer(value ~ x + z + (1 | country/site), large, control = tight)),
  logistic = list(
    nested = mixed(glmer(y ~ x + z + (1 | country/site), large, binomial, control = control)),
    one = mixed(glmer(y ~ x + z + (1 + x | site), large, binomial, control = control)),
    two = mixed(glmer(y ~ x + z + (1 + x + z | site), large, binomial, control = control))),
  weighted = list(
    logistic = plain(svyglm(y ~ x + offset(z), design, family = quasibinomial)),
    linear = plain(svyglm(value ~ x + offset(z), design)),
    cox = plain(coxph(Surv(time, status) ~ x + offset(z), few, weights = w, robust = TRUE)),
    risk = 1 - summary(survfit(coxph(Surv(time, status) ~ x + z, few, weights = w), few[1:5, ]), times = 8)$surv[1, ],
    observed = 1 - summary(survfit(Surv(time, status) ~ 1, few, weights = w), times = 8)$surv,
    harrell_c = concordance(Surv(time, status) ~ x, few, weights = w, reverse = TRUE, ymax = 8)$concordance))
writeLines(jsonlite::toJSON(result, digits = NA, auto_unbox = TRUE), "mixed.json")
