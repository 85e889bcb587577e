"""The least that a Hydra app can do."""

import hydra

hydra.main(version_base="1.3")(lambda config: None)()
