# Times quantreg on a table of doubles: Rscript quantreg.R FILE ROWS QUANTILE FOLDS LAMBDA...
# It fits each fold at each lambda. Fold k leaves out every FOLDS-th row from the k-th, and a single fold leaves out none.
# Prints the best method's name, its median CPU seconds and the sum of its objectives.
suppressMessages(library(quantreg))
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2])
tau <- as.numeric(arguments[3])
n_folds <- as.integer(arguments[4])
lambdas <- as.numeric(arguments[-(1:4)])
table <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), nrow = n, byrow = TRUE)
cases <- list()
for (fold in seq_len(n_folds)) {
  rows <- table[n_folds == 1 | (seq_len(n) - fold) %% n_folds != 0, ]
  for (lambda in lambdas) cases[[length(cases) + 1]] <- list(x = rows[, -ncol(rows)], y = rows[, ncol(rows)], lambda = lambda)
}
methods <- list(fnb = function(case) rq.fit.fnb(case$x, case$y, tau))
if (n <= 2000) methods$br <- function(case) rq.fit.br(case$x, case$y, tau)
if (n >= 2000) methods$pfn <- function(case) rq.fit.pfn(case$x, case$y, tau)
if (any(lambdas > 0)) methods <- list(lasso = function(case) {
  rq.fit.lasso(case$x, case$y, tau, c(0, rep(2 * nrow(case$x) * case$lambda, ncol(case$x) - 1)))
})
cpu_seconds <- function() sum(proc.time()[1:2])
# That clock counts milliseconds, so small fits are timed in groups.
repeats <- max(1, 20000 %/% (n * length(cases)))
set.seed(0)
best <- list(seconds = Inf)
for (name in names(methods)) {
  times <- c()
  while (length(times) < 3 || sum(times) * repeats < 0.5) {
    started <- cpu_seconds()
    for (each in seq_len(repeats)) fits <- tryCatch(suppressWarnings(lapply(cases, methods[[name]])), error = function(e) NULL)
    times <- c(times, (cpu_seconds() - started) / repeats)
  }
  if (!is.null(fits) && median(times) < best$seconds) best <- list(name = name, seconds = median(times), fits = fits)
}
objective <- function(case, fit) {
  coef <- as.vector(fit$coef)
  residuals <- case$y - case$x %*% coef
  mean(residuals * (tau - (residuals < 0))) + case$lambda * (1 + sum(abs(coef[-1])))
}
cat(best$name, format(best$seconds, digits = 6), format(sum(mapply(objective, cases, best$fits)), digits = 15), "\n")
