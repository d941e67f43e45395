# Regression to the mean in Galton's heights of 928 adult children and their parents, in inches.
# Data: Galton, F. (1886), by way of the R package HistData.

galton <- read.csv("../fixtures/data/galton.csv")
galton$centred <- galton$parent - mean(galton$parent)
galton$stature <- cut(galton$parent, c(0, 67.5, 69.5, Inf), labels = c("short", "average", "tall"))

line <- lm(child ~ parent, data = galton)
curve <- lm(child ~ centred + I(centred^2), data = galton)
by.stature <- lm(child ~ stature, data = galton)

# Galton's table has open-ended classes at both ends.
closed <- subset(galton, parent > 64 & parent < 73)
trimmed <- lm(log(child) ~ log(parent), data = closed)

# The class means, weighted by their sizes, give the same line as the rows.
means <- aggregate(child ~ parent, data = galton, FUN = mean)
means$size <- as.vector(table(galton$parent))
of.means <- lm(child ~ parent, data = means, weights = size)

curvature.test <- anova(line, curve)
print(summary(line))
print(curvature.test)
