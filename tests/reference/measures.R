# Writes measures.json. Run from this folder: Rscript measures.R
suppressMessages({library(pROC); library(metafor); library(lme4); library(rms); library(jsonlite)})
set.seed(11)
site <- rep(1:8, c(20, 25, 30, 35, 40, 50, 60, 80))
n <- length(site)
p <- pmin(pmax(round(plogis(rnorm(n, -0.7 + site / 20)), 2), 0.01), 0.99)  # rounded, so there are ties
eta <- qlogis(p)
y <- rbinom(n, 1, plogis(0.8 * eta + rnorm(8, sd = 0.8)[site]))
value <- round(eta + rnorm(8)[site] + rnorm(n), 2)
tight <- glm.control(1e-14, 100)
exact <- glmerControl("bobyqa", tolPwrss = 1e-10, optCtrl = list(rhoend = 1e-9))

one_site <- function(rows) {
  curve <- roc(y[rows], p[rows], levels = 0:1, direction = "<")
  wald <- function(fit, term) unname(coef(summary(fit))[term, 1:2])
  list(auc = c(as.numeric(curve$auc), sqrt(var(curve))),
       citl = wald(glm(y ~ offset(eta), binomial, subset = rows, control = tight), 1),
       slope = wald(glm(y ~ eta, binomial, subset = rows, control = tight), 2),
       linear_citl = wald(lm(value ~ offset(eta), subset = rows), 1),
       linear_slope = wald(lm(value ~ eta, subset = rows), 2))
}
meta <- function(k, spread) {
  se <- round(runif(k, 0.05, 0.6), 3)
  estimate <- round(rnorm(k, 1, sqrt(se^2 + spread^2)), 3)
  fit <- rma(estimate, sei = se, test = "knha", control = list(threshold = 1e-13, maxiter = 1e4, stepadj = 0.5))
  list(value = estimate, se = se, estimate = fit$b[1], lower = fit$ci.lb, upper = fit$ci.ub, tau2 = fit$tau2, i2 = fit$I2)
}
intercepts <- glmer(y ~ offset(eta) + (1 | site), family = binomial, nAGQ = 25, control = exact)
slopes <- glmer(y ~ eta + ave(eta, site) + (1 | site), family = binomial, nAGQ = 25, control = exact)
knots <- sort(eta)[round(c(0.1, 0.5, 0.9) * (n - 1)) + 1]
gap <- abs(fitted(glm(y ~ rcs(eta, knots), binomial, control = tight)) - p)
rival <- round(plogis(eta + rnorm(n)), 2)
paired <- roc.test(roc(y, rival, levels = 0:1, direction = "<"), roc(y, p, levels = 0:1, direction = "<"), paired = TRUE)

write_json(list(
  versions = lapply(c(pROC = "pROC", metafor = "metafor", lme4 = "lme4", rms = "rms"), function(x) format(packageVersion(x))),
  data = list(site = site - 1, y = y, p = p, value = value, rival = rival),
  sites = lapply(1:8, function(s) one_site(site == s)),
  meta = Map(meta, c(2, 3, 5, 8, 20, 40), c(1, 0, 0.3, 0, 0.1, 2)),
  within = list(citl = unname(fixef(intercepts)), tau2 = unname(getME(intercepts, "theta"))^2, slope = unname(fixef(slopes)[2])),
  curve = list(ici = mean(gap), e90 = unname(quantile(gap, 0.9))),
  paired = list(difference = -diff(unname(paired$estimate)), p_value = paired$p.value)
), "measures.json", digits = 12, auto_unbox = TRUE, na = "null")
