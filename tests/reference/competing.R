# Freezes the answers of survival and riskRegression for competing risks, late entry, strata and cox.zph.
# Run from the root of the checkout: Rscript tests/reference/competing.R
# tests/survival/test_competing_references.py prepares the same data.
suppressMessages({library(survival); library(riskRegression); library(prodlim); library(jsonlite)})

read <- function(name) read.csv(file.path("..", "shared", "data", name))
bladder <- with(read("bladder_eortc.csv"), data.frame(time = surtime, status, x = CHEMO, z = NOTUM, g = factor(GLOCAL)))
rotterdam <- with(read("rotterdam.csv"), data.frame(time = ifelse(recur == 1, rtime, dtime),
  status = ifelse(recur == 1, 1, 2 * death), x = age, z = log1p(nodes), g = factor(size, c("<=20", "20-50", ">50"))))
set.seed(1)
n <- 400
made <- data.frame(x = round(rnorm(n), 2), z = rbinom(n, 1, 0.5), g = factor(sample(0:2, n, TRUE)), w = sample(1:3, n, TRUE))
made$site <- sample(8, n, TRUE)
times <- with(made, cbind(runif(n, 0, 90), rexp(n, exp(0.6 * x - 0.4 * z + (site - 4) / 4) / 50), rexp(n, exp(0.5 * z) / 80), rexp(n, 1 / 150)))
made <- transform(made, time = ceiling(apply(times, 1, min)), status = apply(times, 1, which.min) - 1)
made$entry <- floor(made$time * runif(n)^2 * rbinom(n, 1, 0.6))

sets <- list(bladder = list(bladder, c(730, 365)), rotterdam = list(rotterdam, c(1825, 730)), tied = list(made, c(24, 12)))

checked <- function(fit) unname(cox.zph(fit)$table[, c("chisq", "df")])
fitted <- function(fit) list(coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))))
answers <- lapply(sets, function(set) {
  data <- set[[1]]; horizons <- set[[2]]; some <- data[1:25, ]
  csc <- CSC(Hist(time, status) ~ x + z + g, data, cause = 1)
  data$risk <- plogis(with(data, as.vector(scale(x) / 3 + scale(z) / 2)) - 0.5)
  scores <- Score(list(cbind(data$risk, data$risk)), Hist(time, status) ~ 1, data, times = sort(horizons), cause = 1, cens.model = "km")
  at <- match(horizons, sort(horizons))
  brier <- subset(scores$Brier$score, model != "Null model")
  list(causes = unname(lapply(csc$models, fitted)), risks = t(predictRisk(csc, some, sort(horizons), cause = 1))[at, ],
    auc = scores$AUC$score$AUC[at], auc_se = scores$AUC$score$se[at], brier = brier$Brier[at], brier_se = brier$se[at],
    observed = summary(survfit(Surv(time, factor(status)) ~ 1, data), times = sort(horizons))$pstate[at, 2],
    zph = checked(coxph(Surv(time, status == 1) ~ x + z + g, data)),
    median = unname(quantile(survfit(Surv(time, status == 0) ~ 1, data), 0.5)$quantile))
})

made$event <- 1 * (made$status == 1)
by_24 <- function(fit, rows = made[1:25, ]) sapply(seq_len(nrow(rows)), function(i) 1 - summary(survfit(fit, rows[i, ]), times = 24)$surv)
late <- coxph(Surv(entry, time, event) ~ x + z, made)
stratified <- coxph(Surv(time, event) ~ x + z + strata(g), made)
both <- coxph(Surv(entry, time, event) ~ x + z + strata(g), made)
parts <- survSplit(Surv(entry, time, event) ~ ., made, cut = 10, episode = "period", id = "id")
changing <- Surv(entry, time, event) ~ x + z + I(x * (period == 2))
frail <- coxph(Surv(entry, time, event) ~ x + z + strata(g) + frailty(site, eps = 1e-10, sparse = FALSE), made,
  control = coxph.control(outer.max = 100))
answers$others <- list(
  late = c(fitted(late), list(risks = by_24(late), zph = checked(late))),
  stratified = c(fitted(stratified), list(risks = by_24(stratified), zph = checked(stratified))),
  both = c(fitted(both), list(risks = by_24(both), zph = checked(both))),
  changing = fitted(coxph(changing, parts)), weighted = fitted(coxph(changing, parts, weights = w, cluster = id)),
  frail = list(coef = unname(coef(frail)[1:2]), variance = frail$history[[1]]$theta),
  observed = summary(survfit(Surv(entry, time, factor(status)) ~ 1, made, id = seq_len(n)), times = 24)$pstate[2],
  harrell_c = concordance(Surv(entry, pmin(time, 24.5), event * (time <= 24)) ~ x, subset(made, entry < 24), reverse = TRUE)$concordance)
coarse <- transform(made, time = ceiling(time / 12) * 12)
answers$coarse <- mean(suppressWarnings(predictRisk(CSC(Hist(time, status) ~ x + z, coarse), coarse, 24, cause = 1)))
answers$made <- made
answers$versions <- sapply(c("survival", "riskRegression"), function(name) as.character(packageVersion(name)), simplify = FALSE)
write_json(answers, "tests/reference/competing.json", digits = 10, auto_unbox = TRUE, dataframe = "columns")
