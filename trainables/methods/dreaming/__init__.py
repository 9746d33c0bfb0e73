"""Methods that adapt to each task on data that the model writes itself.

A *dream* is such a text, and its *edit* is the rows made from it. An *inner trial* fine-tunes a
temporary adapter on one edit, answers the task's questions, and removes the adapter.
"""
