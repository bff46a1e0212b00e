# Freezes the answers of survival and riskRegression in survival.json.
# Run from the root of the checkout: Rscript tests/reference/survival.R
# tests/survival/conftest.py prepares the same data.
suppressMessages({library(survival); library(riskRegression); library(prodlim); library(jsonlite)})

read <- function(name) read.csv(file.path("..", "shared", "data", name))
lung <- na.omit(with(read("lung.csv"), data.frame(time, status = status - 1, site = inst, age, sex, ph.ecog)))
bladder <- with(read("bladder_eortc.csv"),
  data.frame(time = surtime, status = 1 * (status == 1), site = center, CHEMO, AGE, PRIORREC, NOTUM))
cgd <- with(read("cgd0.csv"), data.frame(
  time = ifelse(is.na(etime1), futime, etime1), status = 1 * !is.na(etime1), site = center, treat, age, inherit))
rotterdam <- with(read("rotterdam.csv"), data.frame(
  time = ifelse(recur == 1, rtime, dtime), status = pmax(recur, death), site = year, age, grade, nodes, pgr, hormon))
gbsg <- with(read("gbsg.csv"), data.frame(time = rfstime, status, site = meno, age, grade, nodes, pgr, hormon))
in_months <- transform(bladder, time = ceiling(time / 30))

cases <- list(
  lung = list(train = lung, test = lung, horizon = 365),
  bladder = list(train = bladder, test = bladder, horizon = 730),
  bladder_in_months = list(train = in_months, test = in_months, horizon = 24),
  cgd = list(train = cgd, test = cgd, horizon = 250),
  rotterdam_gbsg = list(train = rotterdam, test = gbsg, horizon = 1826))
tight <- coxph.control(eps = 1e-11, toler.chol = 1e-13, iter.max = 200, outer.max = 100)

measures <- function(data, horizon) {
  if (sum(data$time > horizon) == 0 || sum(data$status[data$time <= horizon]) == 0) return(NULL)
  score <- Score(list(model = data$risk), Hist(time, status) ~ 1, data, times = horizon, summary = "ipa")
  brier <- score$Brier$score[model == "model"]
  cut <- transform(data, status = status * (time <= horizon), time = pmin(time, horizon + 0.5))
  harrell <- concordance(Surv(time, status) ~ risk, cut, reverse = TRUE)
  uno <- concordance(Surv(time, status) ~ risk, cut, reverse = TRUE, timewt = "n/G2")
  observed <- summary(survfit(Surv(time, status) ~ 1, data), times = horizon)
  censoring <- with(prodlim(Hist(time, status) ~ 1, data, reverse = TRUE), stepfun(time, c(1, surv)))
  data$event <- cut$status
  data$weight <- ifelse(data$time > horizon, 1 / censoring(horizon), data$status / censoring(data$time - 1e-6))
  data$link <- qlogis(data$risk)
  weighted <- function(formula) suppressWarnings(coef(glm(formula, quasibinomial, data,
    weights = weight, control = glm.control(epsilon = 1e-14, maxit = 200))))
  list(
    auc = score$AUC$score$AUC, auc_se = score$AUC$score$se, brier = brier$Brier, brier_se = brier$se,
    brier_skill = brier$IPA, harrell_c = harrell$concordance, harrell_c_se = sqrt(harrell$var),
    uno_c = uno$concordance, oe = (1 - observed$surv) / mean(data$risk),
    log_loss = with(data, -mean(weight * log(ifelse(event == 1, risk, 1 - risk)))),
    citl = weighted(event ~ offset(link))[[1]], slope = weighted(event ~ link)[[2]])
}

answers <- lapply(cases, function(case) {
  train <- case$train; test <- case$test; horizon <- case$horizon
  predictors <- setdiff(names(train), c("time", "status", "site"))
  fixed <- seq_along(predictors)
  cox <- coxph(reformulate(predictors, "Surv(time, status)"), train, control = tight)
  risk <- 1 - as.vector(summary(survfit(cox, test, se.fit = FALSE), times = horizon)$surv)
  frail <- coxph(reformulate(c(predictors, "frailty(site, sparse = FALSE, eps = 1e-10)"), "Surv(time, status)"),
    train, control = tight)
  zero <- summary(survfit(cox, test[1, predictors] * 0), times = horizon)
  theta <- frail$history[[1]]$theta
  # The cut-offs allow for the number of sites, and tend to qchisq(0.95, 1).
  sites <- length(unique(train$site))
  ratio <- qchisq(c(0.975, 0.025), sites - 1) / sites
  cutoff <- sites * (ratio - 1 - log(ratio))
  shortfall <- function(value, side) {
    held <- coxph(reformulate(c(predictors, sprintf("frailty(site, sparse = FALSE, theta = %.12f)", value)),
      "Surv(time, status)"), train, control = tight)
    frail$history[[1]]$c.loglik - held$history[[1]]$c.loglik - cutoff[side] / 2
  }
  limits <- c(if (shortfall(1e-5, 1) < 0) 0 else uniroot(shortfall, c(1e-5, theta), side = 1, tol = 1e-7)$root,
    uniroot(shortfall, c(theta + 1e-5, 2), side = 2, tol = 1e-7)$root)
  # Rounding the risks makes ties among them.
  test$risk <- pmin(round(risk, 2), 0.99)
  list(
    horizon = horizon,
    cox = list(coef = unname(coef(cox)), se = sqrt(diag(cox$var)), loglik = cox$loglik[2], risk = head(risk, 10),
      intercept = log(zero$cumhaz), intercept_se = zero$std.err / zero$surv / zero$cumhaz),
    frailty = list(coef = unname(coef(frail)[fixed]), se = sqrt(diag(frail$var))[fixed],
      variance = theta, variance_limits = limits, loglik = frail$history[[1]]$c.loglik,
      frailties = unname(exp(coef(frail)[-fixed]))),
    measures = measures(test, horizon),
    sites = Filter(Negate(is.null), lapply(Filter(function(site) nrow(site) >= 15, split(test, test$site)), measures, horizon)))
})
answers$versions <- list(R = as.character(getRversion()), survival = as.character(packageVersion("survival")),
  riskRegression = as.character(packageVersion("riskRegression")))
write_json(answers, "tests/reference/survival.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
