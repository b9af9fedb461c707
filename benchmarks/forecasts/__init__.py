"""The estimators' defaults on the real tables that scikit-learn, statsmodels and R's quantreg ship."""
