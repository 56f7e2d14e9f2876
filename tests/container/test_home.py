import pytest

from gridcontainer.home import Address, Home, HomeError


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "a" / "home")
    home.create()
    return home


def test_the_home_and_the_token_are_private_and_the_token_lasts(home):
    home.path.chmod(0o755)
    home.create()
    token = home.ensure_token()
    assert (len(token), home.ensure_token()) == (64, token)
    assert [path.stat().st_mode & 0o777 for path in (home.path, home.path / "token")] == [0o700, 0o600]


def test_a_shared_folder_or_a_file_is_not_made_a_home(home):
    home.path.chmod(0o1777)
    with pytest.raises(HomeError, match="is a shared folder"):
        home.create()
    assert home.path.stat().st_mode & 0o7777 == 0o1777
    (home.path / "file").touch()
    with pytest.raises(HomeError, match=r"cannot use .*file as the container's home"):
        Home(home.path / "file").create()


def test_a_token_that_is_missing_or_damaged(home):
    with pytest.raises(HomeError, match=r"cannot read .*token"):
        home.token()
    for content in b"\xff", b"two\nlines":
        (home.path / "token").write_bytes(content)
        with pytest.raises(HomeError, match="one line of ASCII"):
            home.ensure_token()
    (home.path / "token").write_text("\n")
    assert len(home.ensure_token()) == 64


def test_an_address_counts_only_while_its_publisher_holds_it(home):
    address = Address("http://127.0.0.1:1", 1, False)
    with home.publish(address):
        assert home.address() == address
    assert (home.address(), home.address(stale_too=True)) == (None, address)


@pytest.mark.parametrize("content", [b"", b"{", b"{}", b"[]", b"null", b"\xff"])
def test_a_damaged_address_is_no_address(home, content):
    (home.path / "address.json").write_bytes(content)
    assert home.address(stale_too=True) is None
