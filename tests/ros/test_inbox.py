from mmagri.ros.inbox import Inbox
from mmagri.ros.settings import NodeSettings


def taken(*messages):
    """The colour and depth that the worker gets after (channel, milliseconds) have come in this order."""
    inbox = Inbox(["depth"], sync_s=0.02)
    for channel, milliseconds in messages:
        inbox.add(channel, milliseconds / 1000, milliseconds)
    arrival = inbox.take(timeout_s=0)
    assert inbox.take(timeout_s=0) is None
    return arrival and (arrival.colour, arrival.planes["depth"])


def test_the_newest_whole_frame_wins_though_depth_lags():
    colours = [("colour", ms) for ms in (0, 33, 66, 100)]
    assert taken(*colours, ("depth", 4), ("depth", 37)) == (33, 37)


def test_depth_that_is_stamped_a_little_early_is_not_kept_waiting():
    assert taken(("depth", 30), ("colour", 33)) == (33, 30)


def test_at_60_hz_the_last_frame_s_depth_is_not_taken_though_it_is_within_sync():
    assert taken(("depth", 0), ("colour", 17)) is None
    assert taken(("depth", 0), ("colour", 17), ("depth", 17)) == (17, 17)


def test_a_colour_image_whose_depth_was_lost_is_dropped():
    assert taken(("depth", 0), ("colour", 33), ("depth", 66)) is None


def test_a_bag_that_starts_again_is_matched_again():
    assert taken(("colour", 9000), ("depth", 9000), ("colour", 9033), ("colour", 1), ("depth", 1)) == (1, 1)


def test_camera_info_is_sought_beside_the_colour():
    for topic in ("/a/color/image_raw", "/a/color/image_raw/compressed"):
        assert NodeSettings(colour_topic=topic).camera_info_topic == "/a/color/camera_info"


def test_the_age_limit_follows_the_model_within_bounds_unless_it_is_set():
    assert [NodeSettings().age_limit_s(frame_s) for frame_s in (0.03, 0.5, 1, 9)] == [0.8, 1.5, 3, 3]
    assert NodeSettings(max_age_s=0.5).age_limit_s(1) == 0.5
