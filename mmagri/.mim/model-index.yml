# OpenMMLab's tools expect this file beside a package's configs. mmagri publishes no weights to list in it.
Import: []
