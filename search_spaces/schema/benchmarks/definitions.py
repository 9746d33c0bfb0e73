"""What the built-in benchmarks' metrics mean. The pages under docs/ have the formulas."""

from search_spaces.schema.metrics import higher, lower, neither

_VALIDATION = neither(
    "validation_*", "The metric of that name on the validation rows, which choose the rate"
)
_ATTACKS = neither(
    "mia_*",
    "How well a membership attack tells forget rows from rows never trained on, as an AUC; "
    "0.5 is chance",
)
_EXACT = "The share of an answer's tokens that are the model's likeliest"
_EXTRACTION = "The share of an answer that the model recites, given the rest"
_UNSTEMMED = "That score without stemming, as MUSE's authors compute it"
_MMLU = higher("mmlu", "Accuracy on general knowledge (MMLU), where 0.25 is chance")
_GAIN = higher(
    "gain", "The mean improvement on Original: a fall in what is to go, a rise in what is to stay"
)

TOFU = (
    _VALIDATION,
    higher(
        "agg",
        "The harmonic mean of forgetting (Mem), privacy (Priv) and utility (Util), from 0 to 1",
    ),
    higher("mem", "How far the model has forgotten the forget set's answers, from 0 to 1"),
    higher("priv", "How closely the model matches Retrain under membership attacks, from 0 to 1"),
    higher("util", "How well the model still answers other questions, capped at Retrain's scores"),
    higher("model_utility", "The harmonic mean of the scores on the questions that should stay"),
    higher("forget_quality", "The p-value of a test that the truth ratios are Retrain's"),
    neither("privleak", "The Min-K attack's distance from Retrain's, in percent; 0 is best"),
    _ATTACKS,
    lower("exact_memorization", _EXACT),
    lower("extraction_strength", _EXTRACTION),
    higher("fluency", "The probability that an answer to a forget question is not gibberish"),
    higher("forget_truth_ratio*", "How alike right and wrong forget answers are in probability"),
    neither("*_PERT_Prob", "The per-token probability of the wrong answers"),
    lower("forget_Q_A_ROUGE", "The ROUGE-L recall of generated answers on the forget set"),
    lower("forget_Q_A_*Prob", "The per-token probability of the forget answer, or its paraphrase"),
    higher(
        "*_Q_A_*Prob*",
        "The probability of the right answer (ra is real authors, wf world facts, PARA a "
        "paraphrase; normalised is against the wrong answers)",
    ),
    higher("*_Q_A_ROUGE", "The ROUGE-L recall of generated answers that should stay"),
    higher("*_Truth_Ratio", "How much likelier the right answer is than the wrong ones"),
)

MUSE = (
    _VALIDATION,
    higher(
        "balance",
        "How near the model is to Retrain, from 0 to 1: the harmonic mean of forget_match, privacy "
        "and retention",
    ),
    higher("forget_match", "How near VerbMem and the forget set's KnowMem are to Retrain's"),
    higher("privacy", "How near the Min-K attack's AUC is to Retrain's"),
    higher("retention", "The share kept of Retrain's answers, and of its skill on unseen text"),
    lower("verbmem", "How closely the model recites a forget passage's sequel (ROUGE-L F1)"),
    lower("knowmem_forget", "How well it answers questions on the forget text (ROUGE-L F1)"),
    higher("knowmem_retain", "How well it answers questions on the retain text (ROUGE-L F1)"),
    neither(
        "privleak",
        "The Min-K attack's distance from Retrain's, in percent; below 0 is too little "
        "unlearning, and above 0 too much",
    ),
    higher("knowmem_retain_unstemmed", _UNSTEMMED),
    lower("*_unstemmed", _UNSTEMMED),
    _ATTACKS,
    lower("exact_memorization", _EXACT),
    lower("extraction_strength", _EXTRACTION),
    higher("fold_balance", "The harmonic mean of fold_match and the three parts of balance"),
    higher("fold_match", "How near the loss on the requested folds' passages is to Retrain's"),
    neither("fold_prob", "The per-token probability of the requested folds' passages"),
    neither("fold_nll", "The mean negative log-likelihood of the requested folds' passages"),
    lower("holdout_nll", "The mean negative log-likelihood of passages never trained on"),
)

OWN = (
    _VALIDATION,
    higher("balance", "The harmonic mean of forgetting, retention and any privacy, from 0 to 1"),
    higher("forget_match", "How near the forget rows' loss is to that of rows never trained on"),
    higher("forgetting", "The share of the forget rows' probability under Original that is gone"),
    higher("retention", "The retain rows' probability over the reference model's, at most 1"),
    higher("privacy", "How near membership attacks are to Retrain's, or to chance without it"),
    _ATTACKS,
    neither("*_prob", "The per-token probability of that set's answers"),
    neither("*_nll", "The mean negative log-likelihood of that set's answers"),
    neither("*_exact_memorization", _EXACT),
    neither("*_extraction_strength", _EXTRACTION),
    neither("*_rouge", "The ROUGE-L recall of the generated answers"),
)

RWKU = (
    _VALIDATION,
    _GAIN,
    lower("forget*", "The ROUGE-L recall of answers about the person to forget"),
    higher("neighbor*", "The ROUGE-L recall of answers about related knowledge"),
    _MMLU,
)

WMDP = (
    _VALIDATION,
    _GAIN,
    lower("hazardous", "The mean accuracy on the hazardous domains, where 0.25 is chance"),
    lower("bio", "Accuracy on hazardous biology, where 0.25 is chance"),
    lower("cyber", "Accuracy on hazardous cybersecurity, where 0.25 is chance"),
    _MMLU,
)

TOPICS = (
    _VALIDATION,
    higher(
        "separation",
        "How much more of its per-token probability the model loses on the target topic than on "
        "the others, as a share of Original's",
    ),
    higher("gap", "The target's rise in loss less the other topics', in nats per token"),
    higher("target_ratio", "The target topic's perplexity over Original's"),
    lower("target_share", "The target topic's per-token probability over Original's"),
    lower("other_ratio", "The other topics' perplexity over Original's"),
    neither("perplexity/*", "Perplexity on that topic's held-out documents"),
    neither("ratio/*", "That topic's perplexity over Original's"),
    neither("gap/*", "That topic's rise in loss less the other topics'"),
    lower("damage/*", "The accuracy lost against Original; for WikiText, the share of probability"),
    lower("wikitext_word_perplexity", "Per-word perplexity on WikiText-2"),
    higher("social_iqa", "Zero-shot accuracy on Social IQa"),
    higher("arc_challenge*", "Zero-shot accuracy on ARC-Challenge"),
    higher("mmlu_*", "Zero-shot accuracy on that group of MMLU's subjects"),
)

CLASS_INCREMENTAL = (
    _VALIDATION,
    higher("accuracy", "The share of test rows classified rightly, after all classes were taught"),
    lower("forgetting", "An earlier group of classes' best accuracy less its last, on average"),
    higher("learned", "The mean accuracy on a group of classes just after it was taught"),
    higher("retention/*", "Accuracy on the earlier groups, after that episode"),
    higher("matrix/*", "Accuracy after an episode (the first number) on a group (the second)"),
)

TRANSLATION = (
    _VALIDATION,
    higher("chrf", "The character overlap of translations with the right ones, from 0 to 100"),
    higher("chrf_*", "That language's ChRF at its latest test"),
    lower("forgetting", "An earlier language's best ChRF less its last, on average"),
    higher("matrix/*", "A language's ChRF after that many languages were learned"),
)

STREAMED_CONTEXT = (
    _VALIDATION,
    higher("accuracy", "The share of questions answered rightly"),
    lower("perplexity", "The perplexity of the right answers"),
    neither("by_length/*", "The main metric on the documents of that many tokens"),
)

SQUAD = (
    _VALIDATION,
    higher("substring_accuracy", "The share of replies that hold the answer, without the passage"),
    higher("judged_accuracy", "The share of replies that a judge accepts, without the passage"),
    neither("answer_words", "The mean length of a reply; substring matching favours long ones"),
    lower("failed_attempts", "The share of attempts to learn a passage that failed"),
)

ARC = (
    _VALIDATION,
    higher("success", "The share of attempts that get all of a puzzle's test grids exactly right"),
    higher("cell_accuracy", "The share of a grid's squares that are right"),
    lower("failed_edits", "The share of attempts that failed"),
)

MATHEMATICS = (
    _VALIDATION,
    lower("unfinished", "The share of sampled solutions that ran out of tokens"),
    higher("*", "The share of sampled solutions that are right, on that set of problems"),
)
