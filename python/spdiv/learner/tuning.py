"""Every tuning constant of the learner and of its views. The tasks of benches/accuracy set them."""

# Charts

# A chart need only lie amid the data, so it is placed by a sample, and roughly.
# Trials have five times as many views, and lose nothing by half as many rows.
CHART_ROWS = 80
TRIAL_CHART_ROWS = 40
CHART_TOLERANCE = 1e-3
# No direction is taken to vary less than this share of the one that varies most.
LEAST_SPREAD = 1e-6
# A vector is cut to this many times the length that 19 in 20 training vectors stay under, so that
# an artefact or a dead channel neither rules the fit nor makes an answer sure.
LONGEST = 2.0

# Offsets

# The share of each row's usual variance that is added to a diagonal. It damps the directions that
# the sensors barely see, whose logarithms are noise.
LOADING = 0.02
# A trial's power and delays keep their weak directions, unless it has too few samples to show them.
LIGHT_LOADING = {"power": 1e-5, "delays": 1e-3}
# The damped power's. Where each trial lacks other directions, it keeps those from ruling the
# logarithms. A direction is lacking if it has under `NULL` of the channels' mean variance.
HEAVY_LOADING = 4.0
NULL = 1e-6
# Multiples of the harmonic mean that may be added to every matrix. They damp the directions that
# are quiet in some trials. The tangent model tries the last, and the Stein kernel each.
SMOOTHINGS = (2.0, 16.0)
# The kernel skips a smoothing s if the median J is under this times (1 + s)². J is then nearly a
# quadratic form, which it would only rescale.
QUADRATIC = 1e-3

# Views of trials

# The motifs' dilations run from 1 to a twelfth of a trial. Their responses have unit variance, and
# are divided by the root of their mean square plus the floor.
DILATIONS = 6
MOTIF_FLOOR = 0.01
SEED = 0
# A spectrogram has up to 8 bands, but only so many for all its channels together.
SPECTROGRAM_ROWS = 96

# Linear base learners

# As shares of the vectors' scatter. Views are screened with the first.
RIDGES = (1e-3,)
# Matrices have few views, so each can afford more.
MATRIX_RIDGES = (1e-3, 3e-6, 3e-2)
# Past this many classes, each learner costs the cube of their number, and their weights span most
# directions under any setting. So one ridge is tried, and is not sharpened.
MANY_CLASSES = 150
# Added to the scatter within classes, of scores that have unit variance. Where the regression
# interpolates there is none, and the nearest class mean wins.
SHRINKAGE = 1e-2
# A linear system has at most this many unknowns, which keeps time and memory linear in the rows.
MOST_UNKNOWNS = 2500

# Kernels

# (width, ridge), with squared distances in units of their median. The first two screen the views.
KERNELS = ((0.25, 0.3), (1.0, 0.03))
# The Stein kernel may be a model's only learner, so it tries more.
STEIN_KERNELS = (
    *((1 / 4, ridge) for ridge in (0.003, 0.3, 0.03)),
    *((1 / 16, ridge) for ridge in (0.001, 0.1)),
    *((1.0, ridge) for ridge in (0.03, 1.0)),
)
# A narrower kernel or a smaller ridge is tried if the last lowered the total loss by this much.
CLEAR_LEAD = 1.0
# A kernel is too narrow if its value between the usual row and that row's nearest neighbour is
# under this. Held-out scores then vanish, and calibration would magnify what luck left of them.
LEAST_NEIGHBOUR = 0.2
# Under this, the rounding of a kernel would show in the scores.
LEAST_RIDGE = 1e-7
# A kernel compares a query with few training rows, or with many if it clearly beats every linear
# learner: the targets then have a shape that more rows could resolve.
FEW_LANDMARKS = 500
MANY_LANDMARKS = 2000
# Up to this many times as many vectors, it is quicker to make them all landmarks.
EXACT_ROWS = 1.5
# The Stein kernel needs a landmark a class, and memory as their square: 2.5 GB for this many.
MOST_KERNEL_CLASSES = 3000

# Validation

# Many rows can spare more of their number, so the folds are cut to about this many rows in all.
FOLDS = 5, 10
FOLDED_ROWS = 1000
# The held-out rows that are scored. More would add time, but change no choice.
SCORED_ROWS = 3000
# A set of more rows than `FEW_LANDMARKS` is screened and tuned on a sample of this size.
SCREENING_ROWS = 420

# Of more views than the sum of these, so many go on from a first look: the weightiest, those of
# least loss, and the weightiest that rely on nothing.
CONTENDERS = 3, 2, 1

# Stacking

# The n held-out rows count as n / 2, since their fits overlap, and at most as this times the root
# of the independent ones. More of the same recordings say ever less about what will suit the next.
EVIDENCE = 5.0
# Views that depend on offsets, or on timing, must lower the total held-out log loss by this much.
# It is what a difference of two standard errors gains.
PRICE = 2.0
# Or by this times the root of that loss, if that is more. Views that nearly repeat each other make
# other errors, and the luckiest mixture of them gains about so much.
LUCK = 0.5
# The views that a model keeps, and the least weight that repays a learner's cost in `predict`.
MOST_VIEWS = 4
LEAST_WEIGHT = 0.02
# A view fades out as its whole weight falls from the first to the second. A trial's views each cost
# a pass over its samples, so they are gone at the third.
FULL_VIEW_WEIGHT, LEAST_VIEW_WEIGHT, LEAST_TRIAL_WEIGHT = 0.1, 0.05, 0.095
# The entries of all the views that keep a kernel. Distances between longer vectors are nearly all
# alike, and would be most of a prediction's cost.
MOST_KERNEL_ENTRIES = 1200
# Past this size, logarithms and divergences are most of the time. A model of matrices then keeps
# one tangent space, and the Stein kernel must pay `PRICE` for each such matrix's worth of work.
COSTLY_SIZE = 40

# Adapting

# The scores of an old model are scaled to fit the labelled rows, but within these bounds: a few
# rows can show it neither worthless nor perfect.
OLD_STRENGTH = 0.25, 10.0

# Pictures

# A picture is shrunk to the square of this many pixels. With 112, the sets of the benchmark gain a
# point, but a label takes a third longer.
PICTURE_SIDE = 80
# As `LOADING`. The usual variance of each feature is first raised by `PICTURE_FLOOR` of their mean,
# so that one which never varied, as colour in grey pictures, cannot rule a later picture's vector.
PICTURE_LOADING = 0.005
PICTURE_FLOOR = 0.01
# Linear learners and other kernels fit one camera's pictures better, and the next camera's worse.
PICTURE_KERNELS = ((0.25, 0.003),)
# As `EVIDENCE`. Folds cannot show which view will survive another camera, so the views share nearly
# evenly unless one is far ahead. With 5, the people of another camera lose 7 points.
PICTURE_EVIDENCE = 0.25
# The other views share their features, and so many of their errors.
EMBEDDING_VOTES = 2.0
# As `LONGEST`, for novelty alone. Long vectors differ little in length, even if they are strange.
PICTURE_REACH = 1.5
