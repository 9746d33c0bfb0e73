"""The unlearning losses, one to a module.

In their formulas, E_f and E_r are means over the forget and retain rows, and NLL_f and NLL_r are
their mean token losses. p is a label's probability, and ₀ marks the starting model. The setting
`retain_loss` puts another of `Batch.token_losses` in the place of NLL_r.
"""
