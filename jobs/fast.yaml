# The default recipe: one scale of dense SIFT, LLC and a linear SVM; needs dataset.path
coding: llc
