# Cox's model by R, as a whole program: Rscript fit_cox.R FUNCTION OUTPUT FILE...
# FUNCTION is coxph, or coxph.fit: the routine behind it, which spares the model frame, residuals and concordance.
suppressMessages({library(data.table); library(survival)})
arguments <- commandArgs(TRUE)
rows <- rbindlist(lapply(arguments[-(1:2)], fread, nThread = parallel::detectCores()), idcol = "site")
slopes <- grep("^x", names(rows), value = TRUE)
if (arguments[1] == "coxph") {
  fit <- coxph(reformulate(c(slopes, "strata(site)"), "Surv(time, y)"), rows, timefix = FALSE, y = FALSE)
} else {
  fit <- coxph.fit(as.matrix(rows[, ..slopes]), Surv(rows$time, rows$y), rows$site, NULL, NULL, coxph.control(), NULL,
                   "efron", NULL, resid = FALSE)
}
listed <- function(values) paste0("[", paste(values, collapse = ", "), "]")
writeLines(sprintf('{"terms": %s, "estimate": %s, "std_error": %s}', listed(dQuote(slopes, FALSE)),
                   listed(fit$coefficients), listed(sqrt(diag(fit$var)))), arguments[2])
