"""Any scikit-learn estimator as a learner. Imported only when one is used."""
