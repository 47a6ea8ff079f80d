# The mgcv side of mgcv.py. Usage: Rscript mgcv.R FOLDER REPEATS
# FOLDER holds saddle.csv, saddle_test.csv and bell.csv, and receives fit.csv and search.csv.
suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
lagged <- function(x, steps) c(rep(NA, steps), head(x, -steps))
seconds <- function(job) system.time(job, gcFirst = FALSE)[["elapsed"]]

saddle_rows <- function(file) with(read.csv(file), data.frame(y, u, y1 = lagged(y, 1), y2 = lagged(y, 2), u1 = lagged(u, 1)))
train <- na.omit(saddle_rows("saddle.csv"))
fit_saddle <- function() bam(y ~ 0 + te(y2, u1, by = y1, k = 10) + u, data = train, discrete = TRUE)
fit <- fit_saddle()
best <- min(replicate(as.integer(arguments[2]), seconds(fit_saddle())))
test <- transform(na.omit(saddle_rows("saddle_test.csv")), y1 = 1, u = 0)
write.csv(data.frame(parameter = predict(fit, test, discrete = FALSE), seconds = best), "fit.csv", row.names = FALSE)

# Every choice of up to two of four states for each of two parameters, at four delays, with mgcv's default basis sizes.
bell <- read.csv("bell.csv")
states <- paste0("s", 1:4)
choices <- c(list(character()), as.list(states), combn(states, 2, simplify = FALSE))
term <- function(chosen, regressor) {
  if (!length(chosen)) return(regressor)
  sprintf("%s(%s, by = %s)", if (length(chosen) == 1) "s" else "te", paste(chosen, collapse = ", "), regressor)
}
found <- NULL
total <- seconds(for (delay in 1:4) {
  rows <- data.frame(y = bell$y, y1 = lagged(bell$y, 1), u = lagged(bell$u, delay), lapply(bell[states], lagged, delay))
  for (first in choices) for (second in choices) {
    model <- reformulate(c(term(first, "y1"), term(second, "u")), "y")
    score <- BIC(suppressWarnings(bam(model, data = rows[-(1:4), ], discrete = TRUE)))
    found <- rbind(found, data.frame(model = deparse1(model), delay, score))
  }
})
write.csv(cbind(found[order(found$score), ], seconds = total), "search.csv", row.names = FALSE)
