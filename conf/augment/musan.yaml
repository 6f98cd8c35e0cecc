# Noise and reverberation from recordings, as in the published speaker recipes.
_target_: batchlab.data.AudioAugment
noise_root: null  # MUSAN, or any folder with music, speech and noise in it.
rir_root: null  # RIRS_NOISES, or any folder of room responses.
# The odds of what is done to a clip.
clean: 1
reverb: 1
music: 1
babble: 1
noise: 1
music_snr: [5, 15]  # In dB.
babble_snr: [13, 20]
noise_snr: [0, 15]
babble_voices: [3, 7]
time_mask: 0  # SpecAugment as well: see augment=specaugment.
frequency_mask: 0
masks: 1
