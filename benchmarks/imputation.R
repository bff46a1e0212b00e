# Times mice, with its defaults and the site as a factor, on one fold of a table that imputation.py wrote.
# Prints the seconds for one imputed set.
suppressMessages(library(mice))
data <- read.csv(commandArgs(trailingOnly = TRUE)[1], stringsAsFactors = TRUE, na.strings = "")
data <- transform(data[data$site != 0, ], site = factor(site), smoker = factor(smoker), grade = ordered(grade))
sets <- 3
cat(system.time(mice(data, m = sets, printFlag = FALSE))[["elapsed"]] / sets)
