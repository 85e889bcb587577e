"""Federated averaging of a small numpy model over the writers of a femnist_reader run."""
