import common


def ref(x):
    return common.FACTOR * x
