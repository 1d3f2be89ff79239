# Writes small_study.json: R's answers on the simulated rows of small_study.csv. Run it in this folder.
suppressMessages({library(survival); library(MASS); library(clubSandwich); library(metafor); library(jsonlite)})
d <- read.csv("small_study.csv")
d$within <- paste(d$site, d$ward)
exact <- coxph.control(eps = 1e-11, iter.max = 50)
plain <- function(fit) list(estimate = unname(coef(fit)), std_error = unname(sqrt(diag(vcov(fit)))),
                            log_likelihood = as.numeric(logLik(fit)), aic = AIC(fit))
small <- function(fit, cluster) {
  test <- coef_test(fit, "CR2", cluster = cluster)
  list(estimate = test$beta, std_error = test$SE, freedom = test$df_Satt)
}
linear <- lm(y ~ x + z + g, d)
poisson <- glm(count ~ x + z + g, stats::poisson, d, control = list(epsilon = 1e-13))
counts <- glm.nb(count ~ x + z + g, d, control = glm.control(epsilon = 1e-12, maxit = 100))
sites <- t(sapply(split(d, d$site), function(s) coef(summary(lm(y ~ x + z + g, s)))["x", 1:2]))
meta <- rma(sites[, 1], sei = sites[, 2], method = "DL")
zph <- cox.zph(coxph(Surv(start, stop, event) ~ x + z + g + strata(h), d, control = exact))
write_json(digits = 10, auto_unbox = TRUE, pretty = TRUE, path = "small_study.json", list(
  hc2 = small(linear, seq_len(nrow(d))),
  within = small(linear, d$within),
  shared = small(linear, d$ward),
  by_sites = small(linear, d$site),
  weighted = c(plain(lm(y ~ x + z + g, d, weights = w))),
  poisson = c(plain(poisson), deviance = deviance(poisson),
              dispersion = sum(residuals(poisson, "pearson")^2) / df.residual(poisson)),
  negative_binomial = c(plain(counts), theta = counts$theta, deviance = deviance(counts)),
  cox = plain(coxph(Surv(stop, event) ~ x + z + g + strata(site), d, control = exact)),
  cox_entry = plain(coxph(Surv(start, stop, event) ~ x + z + g + strata(site, h), d, control = exact)),
  cox_robust = plain(coxph(Surv(start, stop, event) ~ x + z + g + strata(site, h), d, weights = w, robust = TRUE,
                           id = seq_len(nrow(d)), control = exact)),
  cox_clustered = plain(coxph(Surv(stop, event) ~ x + z + g + strata(site), d, cluster = within, control = exact)),
  hazard_tests = unname(zph$table[, "chisq"]),
  meta = list(estimate = unname(sites[, 1]), std_error = unname(sites[, 2]), q = meta$QE, tau_squared = meta$tau2,
              mean = meta$b[1], mean_error = meta$se)
))
