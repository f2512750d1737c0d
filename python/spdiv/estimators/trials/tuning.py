"""What the models of raw trials try. The raw tasks of benches/accuracy set these."""

# Shares of a row's usual variance that are added to a view's diagonal. The power view and the
# delays keep their weak directions, unless there are too few samples to estimate them.
LOADING = 0.02
LIGHT_LOADING = {"power": 1e-5, "delays": 1e-3}
# The damped power's. Where each trial lacks other directions, it keeps those from ruling the
# logarithms. A direction is lacking if it has under `NULL` of the channels' mean variance.
HEAVY_LOADING = 4.0
NULL = 1e-6
# A chart need only lie amid the data, so it is placed by a sample.
CHART_ROWS = 80
# No direction is taken to vary less than this share of the one that varies most.
LEAST_SPREAD = 1e-6
# A vector is cut to this many times the length that 19 in 20 training vectors stay under, so that
# an artefact or a dead channel neither rules the fit nor makes an answer sure.
LONGEST = 2.0

# The linear rules' ridge, as a share of the vectors' scatter.
RIDGE = 1e-3
# The kernels' (width, ridge), with squared distances in units of their median.
KERNELS = ((0.25, 0.3), (1.0, 0.03))
# These are tried in turn, for as long as the last kernel beat the one before.
NARROW_KERNELS = ((4.0, 0.03), (16.0, 0.03), (64.0, 0.03))
# A kernel is too narrow if its value between the usual row and that row's nearest neighbour is
# under this. Held-out scores then vanish, and calibration would magnify what luck left of them.
LEAST_NEIGHBOUR = 0.2
# The entries of all the views that keep a kernel. Distances between longer vectors are nearly all
# alike, and would be most of a prediction's cost.
MOST_KERNEL_ENTRIES = 1200
# With more rows than this, a kernel is taken to landmarks: this many if the ranking chose a narrow
# one, and otherwise few.
MOST_EXACT_ROWS = 1200
FEW_LANDMARKS = 500
# Many rows can spare more of their number, so the folds are cut to about this many rows in all.
FOLDS = 5, 10
FOLDED_ROWS = 1000

# The views are ranked on this many trials, and only the chosen ones see the rest.
RANKING_ROWS = 420
# The views that a model keeps, and the least share that repays a rule's cost in `predict`.
MOST_VIEWS = 4
LEAST_SHARE = 0.02
# Views that depend on offsets, or on timing, must lower the total held-out log loss by this much.
# It is what a difference of two standard errors gains.
PRICE = 2.0
