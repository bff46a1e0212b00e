"""The literature behind each method, numbered in the order in which a draft cites it."""

# In Vancouver style. A model's key is its method's name, and a library's is that of its distribution.
REFERENCES = {
    "aalen-johansen": "Aalen OO, Johansen S. An empirical transition matrix for non-homogeneous Markov chains based "
    "on censored observations. Scand J Stat 1978;5:141-50.",
    "boosting": "Friedman JH. Greedy function approximation: a gradient boosting machine. Ann Stat "
    "2001;29:1189-232.",
    "calibration": "Van Calster B, Nieboer D, Vergouwe Y, et al. A calibration hierarchy for risk models was "
    "defined: from utopia to empirical data. J Clin Epidemiol 2016;74:167-76.",
    "case-mix": "van Klaveren D, Gönen M, Steyerberg EW, Vergouwe Y. A new concordance measure for risk prediction "
    "models in external validation settings. Stat Med 2016;35:4136-52.",
    "catboost": "Prokhorenkova L, Gusev G, Vorobev A, et al. CatBoost: unbiased boosting with categorical features. "
    "Adv Neural Inf Process Syst 2018;31.",
    "cause-specific": "Putter H, Fiocco M, Geskus RB. Tutorial in biostatistics: competing risks and multi-state "
    "models. Stat Med 2007;26:2389-430.",
    "censoring": "Gerds TA, Schumacher M. Consistent estimation of the expected Brier score in general survival "
    "models with right-censored event times. Biom J 2006;48:1029-40.",
    "chained-equations": "White IR, Royston P, Wood AM. Multiple imputation using chained equations: issues and "
    "guidance for practice. Stat Med 2011;30:377-99.",
    "compatible-imputation": "Bartlett JW, Seaman SR, White IR, Carpenter JR. Multiple imputation of covariates by "
    "fully conditional specification: accommodating the substantive model. Stat Methods Med Res 2015;24:462-87.",
    "competing-concordance": "Wolbers M, Blanche P, Koller MT, et al. Concordance for prognostic models with "
    "competing risks. Biostatistics 2014;15:526-39.",
    "cox": "Cox DR. Regression models and life-tables. J R Stat Soc Series B 1972;34:187-220.",
    "decision-curve": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction "
    "models. Med Decis Making 2006;26:565-74.",
    "external": "Riley RD, Ensor J, Snell KIE, et al. External validation of clinical prediction models using big "
    "datasets from e-health records or IPD meta-analysis: opportunities and challenges. BMJ 2016;353:i3140.",
    "firth": "Firth D. Bias reduction of maximum likelihood estimates. Biometrika 1993;80:27-38.",
    "forest": "Breiman L. Random forests. Mach Learn 2001;45:5-32.",
    "frailty": "Therneau TM, Grambsch PM, Pankratz VS. Penalized survival models and frailty. J Comput Graph Stat "
    "2003;12:156-75.",
    "gee": "Liang KY, Zeger SL. Longitudinal data analysis using generalized linear models. Biometrika "
    "1986;73:13-22.",
    "harrell": "Harrell FE Jr, Lee KL, Mark DB. Multivariable prognostic models: issues in developing models, "
    "evaluating assumptions and adequacy, and measuring and reducing errors. Stat Med 1996;15:361-87.",
    "hartung-knapp": "Hartung J, Knapp G. On tests of the overall treatment effect in meta-analysis with normally "
    "distributed responses. Stat Med 2001;20:1771-82.",
    "ici": "Austin PC, Steyerberg EW. The Integrated Calibration Index (ICI) and related metrics for quantifying "
    "the calibration of logistic regression models. Stat Med 2019;38:4051-65.",
    "instability": "Riley RD, Collins GS. Stability of clinical prediction models developed using statistical or "
    "machine learning methods. Biom J 2023;65:e2200302.",
    "internal-external": "Steyerberg EW, Harrell FE Jr. Prediction models need appropriate internal, "
    "internal-external, and external validation. J Clin Epidemiol 2016;69:245-7.",
    "lasso": "Tibshirani R. Regression shrinkage and selection via the lasso. J R Stat Soc Series B 1996;58:267-88.",
    "late-entry": "Geskus RB. Cause-specific cumulative incidence estimation and the Fine and Gray model under both "
    "left truncation and right censoring. Biometrics 2011;67:39-49.",
    "lightgbm": "Ke G, Meng Q, Finley T, et al. LightGBM: a highly efficient gradient boosting decision tree. Adv "
    "Neural Inf Process Syst 2017;30:3146-54.",
    "marginal": "Pavlou M, Ambler G, Seaman S, Omar RZ. A note on obtaining correct marginal predictions from a "
    "random intercepts model for binary outcomes. BMC Med Res Methodol 2015;15:59.",
    "proportional-hazards": "Grambsch PM, Therneau TM. Proportional hazards tests and diagnostics based on weighted "
    "residuals. Biometrika 1994;81:515-26.",
    "ridge": "Hoerl AE, Kennard RW. Ridge regression: biased estimation for nonorthogonal problems. Technometrics "
    "1970;12:55-67.",
    "rubin": "Rubin DB. Multiple imputation for nonresponse in surveys. New York: Wiley; 1987.",
    "sample-size": "Riley RD, Ensor J, Snell KIE, et al. Calculating the sample size required for developing a "
    "clinical prediction model. BMJ 2020;368:m441.",
    "scikit-learn": "Pedregosa F, Varoquaux G, Gramfort A, et al. Scikit-learn: machine learning in Python. J Mach "
    "Learn Res 2011;12:2825-30.",
    "strategies": "Harrell FE Jr. Regression modeling strategies. 2nd ed. Cham: Springer; 2015.",
    "tripod-ai": "Collins GS, Moons KGM, Dhiman P, et al. TRIPOD+AI statement: updated guidance for reporting "
    "clinical prediction models that use regression or machine learning methods. BMJ 2024;385:e078378.",
    "tripod-cluster": "Debray TPA, Collins GS, Riley RD, et al. Transparent reporting of multivariable prediction "
    "models developed or validated using clustered data: TRIPOD-Cluster checklist. BMJ 2023;380:e071018.",
    "two-stage": "Debray TPA, Damen JAAG, Riley RD, et al. A framework for meta-analysis of prediction model "
    "studies with binary and time-to-event outcomes. Stat Methods Med Res 2019;28:2768-86.",
    "uno": "Uno H, Cai T, Pencina MJ, et al. On the C-statistics for evaluating overall adequacy of risk prediction "
    "procedures with censored survival data. Stat Med 2011;30:1105-17.",
    "xgboost": "Chen T, Guestrin C. XGBoost: a scalable tree boosting system. Proceedings of the 22nd ACM SIGKDD "
    "International Conference on Knowledge Discovery and Data Mining 2016:785-94.",
}


class Citations:
    """Each call puts its works on the list, so call it only for words that will be printed, and in their order."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, *keys: str) -> str:
        """Such as ' [2,5]', to follow a word."""
        numbers = sorted({self._numbers.setdefault(key, len(self._numbers) + 1) for key in keys})
        return f" [{','.join(map(str, numbers))}]" if numbers else ""

    @property
    def entries(self) -> list[str]:
        return [f"{number}. {REFERENCES[key]}" for key, number in self._numbers.items()]
