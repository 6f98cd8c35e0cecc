import numpy as np
import pytest
import torch
from scipy.io import wavfile

from batchlab.data import AudioAugment
from batchlab.models.log_mel import LogMel

TIME = np.arange(8000) / 16000
VOICE = torch.from_numpy(0.4 * np.sin(2 * np.pi * 200 * TIME)).float()
ROOM = np.array([0, 0, 6000, 0, -8000], np.int16)
HERTZ = {"music": [1000], "noise": [2000], "speech": range(3000, 4000, 100)}


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    """Every sound is a tone of its own, so a spectrum shows what was added and how loud."""
    root = tmp_path_factory.mktemp("sounds")
    files = {"rirs/simulated_rirs/smallroom/Room001/1.wav": ROOM, "rirs/pointsource_noises/1.wav": ROOM[::-1]}
    for kind, tones in HERTZ.items():
        for hertz in tones:
            files[f"musan/{kind}/source/{hertz}.wav"] = np.sin(2 * np.pi * hertz * np.arange(9000) / 16000).astype("f")
    for name, samples in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        wavfile.write(root / name, 16000, samples)
    return {"noise_root": root / "musan", "rir_root": root / "rirs"}


def ratios(waves, hertz):
    """In dB, of the voice to each of these tones."""
    spectra = torch.fft.rfft(waves).abs()
    return 20 * (spectra[:, 100, None] / spectra[:, [tone // 2 for tone in hertz]]).log10()


@pytest.mark.parametrize(("kind", "low", "high"), [("music", 5, 15), ("noise", 0, 15)])
def test_noise_comes_at_the_stated_ratios(roots, kind, low, high):
    found = ratios(AudioAugment(**roots, clean=0, **{kind: 1})(VOICE.expand(300, -1), 1), HERTZ[kind])
    assert [found.min(), found.max()] == pytest.approx([low, high], abs=0.3)


def test_babble_is_three_to_seven_different_voices(roots):
    found = ratios(AudioAugment(**roots, clean=0, babble=1)(VOICE.expand(100, -1), 1), HERTZ["speech"])
    assert (found < 40).sum(dim=1).unique().tolist() == [3, 4, 5, 6, 7]
    assert [found.min(), found[found < 40].max()] == pytest.approx([13, 20], abs=0.2)


def test_reverberation_is_a_convolution_with_a_simulated_response_of_energy_one(roots):
    found = AudioAugment(**roots, clean=0, reverb=1)(VOICE.expand(9, -1), 1)
    assert np.abs(found.numpy() - np.convolve(VOICE, ROOM / 10000)[:8000]).max() < 1e-5


def test_the_odds_hold_and_a_clip_is_keyed_by_seed_step_and_position(roots):
    waves, settings = VOICE.expand(400, -1), {**roots, "clean": 2, "reverb": 1, "noise": 1, "time_mask": 9}
    changed, masks = AudioAugment(**settings)(waves, 7)
    assert (changed == VOICE).all(dim=1).sum() == pytest.approx(200, abs=30)
    assert (ratios(changed, [2000]) < 20).sum() == pytest.approx(100, abs=30)
    torch.testing.assert_close(AudioAugment(**settings)(waves[390:], 7, offset=390), (changed[390:], masks[390:]))
    for other in (AudioAugment(**settings)(waves, 8), AudioAugment(**settings, seed=1)(waves, 7)):
        assert not torch.equal(other[0], changed)
        assert not torch.equal(other[1], masks)


def test_specaugment_blanks_one_stretch_of_each_axis_of_any_width_up_to_the_widest():
    waves, front_end = torch.randn(300, 3440), LogMel(12)
    bands = front_end(*AudioAugment(time_mask=5, frequency_mask=3)(waves, 1))
    blank = bands == 0
    assert torch.equal(bands[~blank], front_end(waves)[~blank])
    for lines, widest in ((blank.all(dim=2), 3), (blank.all(dim=1), 5)):
        assert lines.sum(dim=1).unique().tolist() == list(range(widest + 1))
        assert lines.any(dim=0).all()
        assert (lines.int().diff(prepend=torch.zeros(300, 1)) == 1).sum(dim=1).max() == 1


def test_missing_sounds_are_named_with_the_way_out(roots):
    with pytest.raises(ValueError, match=r"rir_root=FOLDER.*reverb=0"):
        AudioAugment(reverb=1)
    with pytest.raises(ValueError, match=r"no audio file in \S+speech.*babble=0"):
        AudioAugment(roots["rir_root"], babble=1)
    with pytest.raises(ValueError, match="lowest,highest"):
        AudioAugment(noise_snr=[15, 0])
