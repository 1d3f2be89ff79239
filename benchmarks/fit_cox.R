# Cox's model by R, as a whole program: Rscript fit_cox.R OUTPUT FILE...
# It calls the routine behind coxph(), which spares the model frame, the residuals and the concordance.
suppressMessages({library(data.table); library(survival)})
arguments <- commandArgs(TRUE)
rows <- rbindlist(lapply(arguments[-1], fread, nThread = parallel::detectCores()), idcol = "site")
slopes <- grep("^x", names(rows), value = TRUE)
fit <- coxph.fit(as.matrix(rows[, ..slopes]), Surv(rows$time, rows$y), rows$site, NULL, NULL, coxph.control(), NULL,
                 "efron", NULL, resid = FALSE)
listed <- function(values) paste0("[", paste(values, collapse = ", "), "]")
writeLines(sprintf('{"terms": %s, "estimate": %s, "std_error": %s}', listed(dQuote(slopes, FALSE)),
                   listed(fit$coefficients), listed(sqrt(diag(fit$var)))), arguments[1])
