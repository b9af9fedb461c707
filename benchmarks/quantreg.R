# Times quantreg on a table of doubles: Rscript quantreg.R FILE ROWS QUANTILE LAMBDA
# Prints the best method's name, its median seconds and its objective.
suppressMessages(library(quantreg))
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2])
tau <- as.numeric(arguments[3])
lambda <- as.numeric(arguments[4])
table <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), nrow = n, byrow = TRUE)
x <- table[, -ncol(table)]
y <- table[, ncol(table)]
fits <- list(fnb = function() rq.fit.fnb(x, y, tau))
if (n <= 2000) fits$br <- function() rq.fit.br(x, y, tau)
if (n >= 2000) fits$pfn <- function() rq.fit.pfn(x, y, tau)
if (lambda > 0) fits <- list(lasso = function() rq.fit.lasso(x, y, tau, c(0, rep(2 * n * lambda, ncol(x) - 1))))
set.seed(0)
best <- list(seconds = Inf)
for (name in names(fits)) {
  times <- c()
  while (length(times) < 3 || sum(times) < 0.5) {
    started <- Sys.time()
    fit <- tryCatch(suppressWarnings(fits[[name]]()), error = function(e) NULL)
    times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
  }
  if (!is.null(fit) && median(times) < best$seconds) best <- list(name = name, seconds = median(times), coef = as.vector(fit$coef))
}
residuals <- y - x %*% best$coef
objective <- mean(residuals * (tau - (residuals < 0))) + lambda * (1 + sum(abs(best$coef[-1])))
cat(best$name, format(best$seconds, digits = 6), format(objective, digits = 15), "\n")
