"""What people and programs write where there is no value, in lower case."""

# These never name a category.
MISSING_MARKS = frozenset(
    {"", ".", "?", "na", "n/a", "n.a.", "n.a", "nan", "nat", "null", "(null)", "<na>", "\\n", "(blank)"}
    | {"#n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
DASHES = frozenset(
    {"-", "--", "---", "\N{HYPHEN}", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}", "ー", "―"}
)
# "Unknown" is a fair category of a predictor, but no number, date, outcome or id.
MISSING_WORDS = (
    MISSING_MARKS
    | DASHES
    | {"missing", "unknown", "unk", "not known", "not recorded", "not available", "not applicable"}
    | {"no data", "k.a.", "不明", "欠損", "欠測", "未測定", "未記入"}
)
