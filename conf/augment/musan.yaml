# Noise and reverberation from recordings, as in the published speaker recipes.
_target_: batchlab.data.AudioAugment
noise_root: null  # MUSAN, or any folder with music, speech and noise in it.
rir_root: null  # RIRS_NOISES, of which simulated_rirs is used, or any folder of room responses.
clean: 1  # The odds that a clip is left as it is.
reverb: 1  # The odds of reverberation.
music: 1  # The odds of added music.
babble: 1  # The odds of added voices.
noise: 1  # The odds of added noise.
music_snr: [5, 15]  # The range of the signal-to-noise ratio for music, in dB.
babble_snr: [13, 20]  # The range of the signal-to-noise ratio for each voice, in dB.
noise_snr: [0, 15]  # The range of the signal-to-noise ratio for noise, in dB.
babble_voices: [3, 7]  # The range of the number of voices.
time_mask: 0  # The widest SpecAugment mask in time, in frames.
frequency_mask: 0  # The widest SpecAugment mask in frequency, in mel bands.
masks: 1  # The number of masks of each kind.
