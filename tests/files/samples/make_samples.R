# Writes the sample files of this directory, and expected.json: the coefficients that lm() gives for each of them.
# Usage:  Rscript make_samples.R   in this directory, with the haven package installed.
library(haven)
set.seed(1)
row_count <- 24
score <- round(rnorm(row_count, 10, 2), 2)
x <- round(rnorm(row_count), 2)

make_factor <- function(contrast, how_many = 3, ordered = FALSE) {
  values <- factor(sample(rep(c("low", "mid", "high", "top"), 6)), c("low", "mid", "high", "top"), ordered = ordered)
  contrasts(values, how_many) <- contrast
  values
}
trend <- cbind(trend = c(-3, -1, 1, 3))
factors <- data.frame(
  score, x,
  unnamed = make_factor(contr.sum(4)),
  named = make_factor(cbind(a = c(1L, -1L, 0L, 0L), b = c(0L, 0L, 1L, -1L), c = c(1L, 1L, -1L, -1L))),
  narrow = make_factor(trend, 1),
  completed = make_factor(trend),
  by_name = make_factor("contr.helmert"),
  ranked = make_factor("contr.treatment", ordered = TRUE),
  plain = make_factor(NULL),
  custom = make_factor("contr.custom")
)
saveRDS(factors, "contrasts.rds")
save(factors, file = "contrasts.rda", compress = "zstd")

survey <- data.frame(
  score,
  day = as.Date("2020-01-01") + c(NA, sample(400, row_count - 1)),
  moment = as.POSIXct("1970-01-02", "UTC") + sample(1e6, row_count),
  group = rep(c("a", "b", "", "c"), 6)
)
codes <- rep(c(1, 2, 99, 3, -1, 4, -8, 5), 3)
spss <- survey
spss$trust <- labelled_spss(codes, c(low = 1, refused = 99), na_values = 99, na_range = c(-Inf, -1))
spss$group <- labelled_spss(survey$group, na_values = "c")
saveRDS(spss, "survey.rds")
write_sav(spss, "survey.sav")
write_sav(spss, "survey.zsav", compress = "zsav")
tag_codes <- function(tags) replace(codes, !codes %in% 1:5, tagged_na(tags))
stata <- survey
stata$trust <- labelled(tag_codes(c("a", "m", "z")), c(low = 1, refused = tagged_na("a")))
write_dta(stata, "survey.dta")
write_dta(stata, "survey-12.dta", version = 12)
sas <- survey
sas$trust <- tag_codes(c("A", "_", "Z"))
write_xpt(sas, "survey.xpt")
write_sas(sas, "survey.sas7bdat")
writeBin(readBin("survey.sas7bdat", "raw", 1e6), stream <- gzfile("survey.sas7bdat.gz", "wb"))
close(stream)
unlink("survey.sas7bdat")

format_fits <- function(file, data, formulas) {
  format_fit <- function(formula) {
    values <- coef(lm(as.formula(formula), data))
    pairs <- sprintf("[%s, %.17g]", encodeString(names(values), quote = '"'), values)
    sprintf('    "%s": [%s]', formula, toString(pairs))
  }
  sprintf('  "%s": {\n%s\n  }', file, paste(vapply(formulas, format_fit, ""), collapse = ",\n"))
}
factor_terms <- c(
  "unnamed", "named", "narrow", "completed", "by_name", "ranked", "plain", "narrow * x", "0 + named",
  "factor(named)", "as.factor(named)", "I(named)", "droplevels(named)", "relevel(named, 'mid')", "C(named, helmert)",
  "C(named)", "as.ordered(ranked)", "as.ordered(named)", "as.character(named)", "interaction(named)"
)
# lm() omits declared missing codes, but factor() would turn them into levels.
read_zapped <- function(file) zap_labels(readRDS(file))
readers <- list(
  survey.rds = read_zapped, survey.sav = read_sav, survey.zsav = read_sav, survey.dta = read_dta,
  `survey-12.dta` = read_dta, survey.xpt = read_xpt, survey.sas7bdat.gz = read_sas
)
survey_formulas <- paste("score ~", c("trust", "factor(trust)", "day", "moment", "group"))
blocks <- c(
  format_fits("contrasts.rds", factors, paste("score ~", factor_terms)),
  vapply(names(readers), function(file) format_fits(file, readers[[file]](file), survey_formulas), "")
)
writeLines(c("{", paste(blocks, collapse = ",\n"), "}"), "expected.json")
