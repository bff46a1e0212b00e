# Writes formulas.json. Run from this folder: Rscript formulas.R
suppressMessages({library(splines); library(rms); library(jsonlite)})
set.seed(11)
n <- 180
d <- data.frame(x = round(rnorm(n), 3), z = round(runif(n, 0.2, 5), 3), w = round(rnorm(n, 2), 3),
                a = sample(c("p", "q", "r"), n, TRUE), b = sample(c("u", "v"), n, TRUE), k = sample(1:4, n, TRUE))
d$y <- round(with(d, x * w + sin(z) + (a == "q") * x^2 + (b == "v") + k / 3 + rnorm(n)), 3)
formulas <- c(
  "x * a", "x:a", "a:b", "a/x", "a/b/x", "(a + b)/x", "a/(x + z)", "(x + a + b)^2", "x * a * b - x:a", "a * b - a",
  ". - k", ".^2 - a:b", "x:a + a:b", "a:b + x:a", "x:a:b + a", "x:w + w:a", "x^2 + a:a", "x - 1 + 1",
  "poly(x, 2):w", "poly(x, 3):a", "a/poly(x, 2)", "poly(x, 2) * w", "poly(x, 2):poly(z, 2)", "poly(x, 2):w + poly(x, 2)",
  "poly(z, 2, raw=TRUE)", "poly(z, 3, raw=T):w", "poly(z, degree=2, raw=FALSE):w", "poly(log(z), 2):b",
  "ns(z, 3)", "ns(z, 3):w", "ns(z, df=4):a", "ns(z, 1)", "ns(z, 1):w", "ns(z, 3) * b", "ns(z, 2):ns(x, 2)",
  "ns(z, knots=c(1, 3))", "ns(z, knots=2.5):w", "ns(x, knots=c(-.5, .5))", "ns(z, 3, Boundary.knots=c(1, 4))",
  "ns(z, knots=c(2, 3), Boundary.knots=c(0, 6)):w",
  "bs(z)", "bs(z, df=5)", "bs(z, df=5):w", "bs(z, knots=2)", "bs(z, knots=c(1, 3), degree=1):a", "bs(x, 4, degree=2) * b",
  "rcs(z, 4)", "rcs(x)", "rcs(z, 3):w", "rcs(z, c(1, 2, 4)) * b", "scale(x):w", "scale(z):a",
  "I(x > 0)", "I(x > 0):a", "I(x > 0):w", "I(x > 0) * a", "a + I(x > 0):a", "I(x > 0):I(z > 2)", "I(x > 0)/w",
  "I(a == 'q'):w", "I(a != 'q'):b", "I((x > 0) * 1):w", "I(I(x > 0)):w", "I(x > .5) + I(.5 * z)", "I(x > 0):poly(z, 2)",
  "I((x > 0) == TRUE):w", "I(k %% 2) + I(k %/% 3)", "I(-x^2) + I(2^-z) + I(z^.5)", "I(x * 1e-2) + log10(z):abs(x)",
  "as.factor(k)", "as.factor(k):x", "factor(k) * b", "factor(k) + factor(a):w")
fitted_at <- function(text) round(unname(fitted(lm(as.formula(paste("y ~", text)), d)))[1:12], 8)
write_json(list(
  versions = list(R = R.version.string, rms = format(packageVersion("rms"))),
  data = as.list(d),
  fitted = sapply(formulas, fitted_at, simplify = FALSE)
), "formulas.json", digits = NA, auto_unbox = TRUE)
