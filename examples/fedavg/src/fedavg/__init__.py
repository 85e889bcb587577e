"""Federated averaging of a small numpy model over the clients of a femnist_reader run."""
