# Makes effects.json from the demo's stroke data: Rscript effects.R
suppressMessages({library(rms); library(jsonlite)})
data <- na.omit(read.csv("../../src/sitefold/data/stroke.csv.gz", na.strings = "")[1:3000, c("dead_14d", "age", "sbp", "sex", "conscious")])
spread <- datadist(data)
options(datadist = "spread")
fit <- lrm(dead_14d ~ rcs(age, c(55, 73, 85)) * sex + log(sbp) + conscious, data, eps = 1e-10)
typical <- list(age = median(data$age), sex = names(which.max(table(data$sex))))
ratio <- function(name, value, reference) {
  at <- function(x) modifyList(typical, setNames(list(x), name))
  found <- contrast(fit, at(value), at(reference))
  list(value = value, reference = reference, ratio = exp(c(found$Contrast, found$Lower, found$Upper)))
}
quartiles <- function(name) do.call(ratio, c(name, as.list(unname(quantile(data[[name]], c(0.75, 0.25), type = 1)))))
found <- list(age = quartiles("age"), sbp = quartiles("sbp"), sex = ratio("sex", "male", "female"), conscious = ratio("conscious", "unconscious", "alert"))
write_json(found, "effects.json", digits = 10, auto_unbox = TRUE, pretty = TRUE)
