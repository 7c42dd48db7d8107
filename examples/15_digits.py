"""The production kit, on scikit-learn's 8x8 handwritten digits (from the UCI repository)."""

from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tinygrad_edu as tg
from tinygrad_edu import metrics, nn, optim, viz

tg.seed(0)
X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, random_state=0, stratify=y)
Path("out").mkdir(exist_ok=True)

runs, scores = {}, {}
for kind in (optim.Adam, optim.RMSProp):
    model = nn.MLP(64, [128, 10], "relu", dropout=0.2)
    optimizer = kind(model.parameters(), lr=0.003, weight_decay=1e-4)  # weight decay is an L2 penalty
    history = tg.fit(
        model,
        X,
        y,
        loss="cross_entropy",
        optimizer=optimizer,
        epochs=200,
        batch_size=32,
        validation=0.1,
        patience=15,  # stop early, and go back to the best epoch
        clip=1.0,
    )
    name = kind.__name__
    tg.save(f"out/digits-{name}.npz", model, optimizer)

    logits = tg.load(f"out/digits-{name}.npz")(X_test)
    runs[name], scores[name] = history, metrics.accuracy(logits, y_test)
    print(f"{name}: best at epoch {history.best_epoch} of {history.epochs}, test accuracy {scores[name]:.1%}")

viz.plot_loss(runs).figure.savefig("out/digits-loss.png")
viz.plot_confusion_matrix(logits, y_test).figure.savefig("out/digits-confusion.png")
