# Writes ordinal.json: MASS's proportional odds fit, thresholds first. Run from this folder: Rscript ordinal.R
i <- 1:3000
x <- sin(i)
third <- as.numeric(i %% 3 == 0)
band <- ordered(findInterval(x - 0.7 * third + qlogis((i * 0.6180339887) %% 1), c(-1.5, 0, 0.4, 2)))
fit <- MASS::polr(band ~ x + third, Hess = TRUE, control = list(reltol = 1e-14))
order <- c(3:6, 1:2)
result <- list(estimates = unname(c(fit$zeta, coef(fit))), se = unname(sqrt(diag(vcov(fit)))[order]))
writeLines(jsonlite::toJSON(result, digits = NA), "ordinal.json")
