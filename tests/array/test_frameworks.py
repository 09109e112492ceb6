"""The same programs on `tf.TensorArray` in `tf.function`, and other frameworks' tensors."""

import random

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tensorarray import DTypeError, ShapeError, TensorArray, concat, stack, unstack


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


def program(seed, create, tf):
    """Random steps, short of the corners where TensorFlow's own lists are defective."""
    pick, values = random.Random(seed), np.random.default_rng(seed)
    size, dynamic, shape = pick.randint(1, 5), pick.random() < 0.5, pick.choice([(2,), (3, 2)])
    array = create(tf.float32, size=size, dynamic_size=dynamic, element_shape=tf.TensorShape(shape))
    results = []
    for _ in range(12):
        rows = values.random((size, *shape), np.float32)
        indices = [pick.randrange(size) for _ in range(size)]
        step = pick.choice(["write", "write", "scatter", "unstack", "split"])
        if step == "write":
            index = pick.randrange(size + 2 * dynamic)
            array, size = array.write(index, rows[0]), max(size, index + 1)
        elif step == "scatter":
            array = array.scatter(indices, rows)
        elif step == "unstack":
            array = array.unstack(rows)
        else:
            array = array.split(np.concatenate(rows), [shape[0]] * size)
        results += [array.read(indices[0]), array.gather(indices), array.size(), array.concat()]
    return [*results, array.identity().stack()]


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_agree_with_tensorflow(tf, seed):
    expected = tf.function(lambda: program(seed, tf.TensorArray, tf), autograph=False)()
    for ours, theirs in zip(program(seed, TensorArray, tf), expected, strict=True):
        assert_array_equal(ours, theirs.numpy())


def test_tensorflow_arguments(tf):
    array = TensorArray(tf.bfloat16, tf.constant(2), element_shape=tf.TensorShape(None), name="a")
    array = array.write(index=tf.constant([1]), value=tf.ones(2, tf.bfloat16), name="w")
    assert_array_equal(array.stack(name="s"), np.array([[0, 0], [1, 1]], ml_dtypes.bfloat16))
    words = TensorArray(tf.string, 3).write(0, "é").write(2, tf.constant("b\0"))
    assert words.stack().tolist() == ["é".encode(), b"", b"b\0"]
    assert stack([tf.ones(2), tf.zeros(2)]).tolist() == [[1, 1], [0, 0]]


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    trained = torch.ones(2, requires_grad=True) * 2
    assert TensorArray(torch.float32).append(trained).stack().tolist() == [[2, 2]]
    assert unstack(torch.ones(2, dtype=torch.bfloat16)).dtype == ml_dtypes.bfloat16
    assert stack([trained, trained]).shape == (2, 2)
    array = unstack(np.eye(2))
    torch.from_dlpack(array).zero_()
    assert array.read(torch.tensor(1)).tolist() == [0, 1]


def test_jax_arrays():
    jnp = pytest.importorskip("jax.numpy")
    array = TensorArray(jnp.bfloat16).append(jnp.ones(2, jnp.bfloat16)).write(jnp.int32(1), [2, 3])
    assert array.stack().tolist() == [[1, 1], [2, 3]]
    assert stack([jnp.ones(1), jnp.zeros(1)]).tolist() == [[1], [0]]
    assert jnp.from_dlpack(unstack(np.eye(2, dtype=np.float32))).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("join, oracle", [(stack, np.stack), (concat, np.concatenate)])
def test_lists_of_torch_tensors_join_as_their_ndarrays_do(join, oracle):
    torch = pytest.importorskip("torch")
    x = torch.arange(1.0, 13).reshape(3, 4)
    z = torch.complex(x, -x)
    alike = [[x.to(dtype)] * 20 for dtype in (torch.bool, torch.uint8, torch.half, torch.cdouble)]
    strided = [x, x.T.contiguous().T, x[:1].expand(3, 4), torch.cat([x, x])[2:5]]
    lazy = [[x, z.conj().imag], [x, torch._neg_view(x)], [z, z.conj()], [z.conj(), z.conj()]]
    mixed = [[x, x.int()], [x.int(), x], [x.char(), x.byte()], [x, x.numpy()], [x.half(), x.long()]]
    learning = [x.clone().requires_grad_(), torch.nn.Parameter(x)]
    for tensors in (*alike, strided, *lazy, *mixed, learning, learning[:1], [x[:0], x[:0]]):
        arrays = [torch.as_tensor(item).numpy(force=True) for item in tensors]
        for axis in (0, 1, -1):
            np.testing.assert_array_equal(join(tensors, axis), oracle(arrays, axis), strict=True)
    for wrong in (x[0], x[:, :2], torch.zeros(0)):
        with pytest.raises(ShapeError):
            join([x, wrong])
    for elsewhere in (x.to("meta"), x.to_sparse()):
        for tensors in ([x, elsewhere], [elsewhere] * 2):
            with pytest.raises(DTypeError):
                join(tensors)
