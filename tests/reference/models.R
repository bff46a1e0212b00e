# Writes models.json. Run from this folder: Rscript models.R
suppressMessages({library(lme4); library(geepack); library(jsonlite)})
set.seed(7)
g <- rep(1:12, c(3, 5, 8, 8, 10, 12, 14, 15, 17, 20, 22, 26))
d <- data.frame(g, a = round(rnorm(160), 2), b = rbinom(160, 1, 0.4), shift = round(runif(160, -1, 1), 1))
eta <- -0.5 + 0.8 * d$a + 0.5 * d$b + rnorm(12, sd = 1.2)[g]
d$y <- rbinom(160, 1, plogis(eta + d$shift))
d$value <- round(eta + rnorm(160), 2)
table <- function(fit) list(estimate = unname(coef(summary(fit))[, 1]), se = unname(coef(summary(fit))[, 2]))
likelihood <- function(fit) c(table(fit), loglik = as.numeric(logLik(fit)))
gee <- function(formula, family) {
  fit <- geeglm(formula, family, d, id = g, corstr = "exchangeable", control = geese.control(epsilon = 1e-12, maxit = 200))
  c(table(fit), alpha = unname(fit$geese$alpha))
}
mixed <- glmer(y ~ a + b + offset(shift) + (1 | g), d, binomial, nAGQ = 25,
               control = glmerControl("bobyqa", tolPwrss = 1e-10, optCtrl = list(rhoend = 1e-9)))
reml <- lmer(value ~ a + b + (1 | g), d, control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10)))
write_json(list(
  versions = list(R = R.version.string, lme4 = format(packageVersion("lme4")), geepack = format(packageVersion("geepack"))),
  data = as.list(d),
  logistic = likelihood(glm(y ~ a + b + offset(shift), binomial, d, control = glm.control(1e-14, 100))),
  linear = likelihood(lm(value ~ a + b + offset(shift), d)),
  random_intercept = c(likelihood(mixed), sigma = unname(getME(mixed, "theta"))),
  linear_mixed = c(likelihood(reml), sigma = unname(getME(reml, "theta")) * sigma(reml), residual_sd = sigma(reml),
                   list(effects = ranef(reml)$g[, 1], effect_sds = sqrt(drop(attr(ranef(reml)$g, "postVar"))))),
  gee_logistic = gee(y ~ a + b + offset(shift), binomial),
  gee_linear = gee(value ~ a + b, gaussian)
), "models.json", digits = 12, auto_unbox = TRUE)
