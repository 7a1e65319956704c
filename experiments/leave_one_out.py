"""Leave one domain out: Tables I to V of "Contrastive-ACE: Domain Generalization Through Alignment
of Causal Mechanisms" (Wang et al.).

    python experiments/leave_one_out.py --dataset rotated-mnist --out runs/rotated_mnist

Source validation chooses the settings. The oracle, which that paper uses, has a table of its own.
With --preset paper, photographs get that paper's ResNet-50, at DomainBed's rate of 5e-5. For the
1e-3 that it states, add --set learning_rate=1e-3. Time, hardware and scores are in docs/results.md.
"""

from causal_jax.cli.sweeps import Experiment

METHODS = ("erm", "contrastive-feature", "cace-nd", "cace-d", "cace-hard")
PAPER = {
    "epochs": 100,
    "batch_size": 32,
    "seeds": 2,
    "trials": 1,
    "settings": {"weight_decay": 0.0, "head": "mlp"},
    "selection": "source,oracle-checkpoint",
}

if __name__ == "__main__":
    Experiment(
        "pacs", METHODS, selection="source,oracle", out="runs/leave_one_out", paper=PAPER
    ).run(__doc__)
