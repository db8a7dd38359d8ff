"""The interface of a model, and the parts that several kinds share."""
